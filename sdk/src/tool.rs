//! A tool implements [`Callable`] and names its type in [`export_tool!`](crate::export_tool).

use serde::de::DeserializeOwned;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        world: "tool",
        pub_export_macro: true,
        export_macro_name: "export_tool_world",
        default_bindings_module: "context_sdk::tool::bindings",
        with: {
            "context:plugin/http@0.1.0": crate::bindings::context::plugin::http,
            "context:plugin/log@0.1.0": crate::bindings::context::plugin::log,
        },
    });
}

pub use bindings::context::plugin::project::{find, read, variable, write};

/// `wit/tool.wit` documents what a tool can reach.
pub trait Callable {
    /// What the manifest's schema describes.
    type Arguments: DeserializeOwned;

    /// An error should tell the model how to succeed.
    fn call(arguments: Self::Arguments) -> Result<String, String>;
}

impl<T: Callable> bindings::exports::context::plugin::callable::Guest for T {
    fn call(arguments: String) -> Result<String, String> {
        crate::log::report_panics();
        <T as Callable>::call(serde_json::from_str(&arguments).map_err(|error| format!("Bad arguments: {error}"))?)
    }
}

/// Makes a type that implements [`Callable`] the entry point of this plugin.
#[macro_export]
macro_rules! export_tool {
    ($tool:ident) => {
        $crate::tool::bindings::export_tool_world!($tool);
    };
}
