//! Write plugins for Context Code.
//!
//! A provider implements [`Provider`] and names its type in [`export_provider!`]. A service that
//! speaks a known format needs little more than a call into [`wire`].

pub mod catalogue;
mod errors;
pub mod framing;
pub mod http;
pub mod stream;
pub mod wire;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        world: "provider",
        pub_export_macro: true,
        default_bindings_module: "context_sdk::bindings",
    });
}

pub use bindings::context::plugin::chat::{
    Block, Error, ErrorKind, Image, Message, ModelInfo, Reply, Request, Role, Stop, Text, Tool, ToolCall, ToolResult,
    Usage,
};
/// A model service. `wit/provider.wit` documents each function.
pub use bindings::exports::context::plugin::model_service::Guest as Provider;

/// Makes a type that implements [`Provider`] the entry point of this plugin.
#[macro_export]
macro_rules! export_provider {
    ($provider:ident) => {
        $crate::bindings::export!($provider);
    };
}

impl Usage {
    /// No tokens counted.
    pub const NONE: Usage = Usage { input: 0, output: 0, cache_read: 0, cache_write: 0 };
}
