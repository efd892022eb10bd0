//! Write plugins for Context Code.
//!
//! A provider implements [`Provider`] and names its type in [`export_provider!`]. A service that
//! speaks a known format needs little more than a call into [`wire`]. The other kinds have a module each, such as [`tool`].

#[cfg(feature = "bridge")]
pub mod bridge;
pub mod catalogue;
mod errors;
pub mod event_stream;
pub mod framing;
pub mod http;
pub mod log;
pub mod models;
pub mod policy;
mod rate_limits;
pub mod search;
pub mod stream;
pub mod system;
pub mod tool;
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
    Account, Allowance, Block, Error, ErrorKind, Image, ListedModel, Message, ModelInfo, Prices, Renewal, Reply,
    Request, Role, Stop, Text, Tool, ToolCall, ToolResult, Usage,
};
pub use serde_json::{Value, from_slice, json};

/// A model service. `wit/provider.wit` documents each function.
pub trait Provider {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error>;

    fn describe_model(account: &Account, model: &str) -> Result<ModelInfo, Error>;

    fn complete(request: &Request) -> Result<Reply, Error>;

    /// Replace this if the service lists its models to anyone.
    fn verify(account: &Account) -> Result<(), Error> {
        Self::list_models(account).map(drop)
    }

    fn quota(_account: &Account) -> Result<Vec<Allowance>, Error> {
        Ok(Vec::new())
    }
}

impl<P: Provider> bindings::exports::context::plugin::model_service::Guest for P {
    fn list_models(account: Account) -> Result<Vec<ListedModel>, Error> {
        log::report_panics();
        <P as Provider>::list_models(&account)
    }

    fn describe_model(account: Account, model: String) -> Result<ModelInfo, Error> {
        log::report_panics();
        <P as Provider>::describe_model(&account, &model)
    }

    fn verify(account: Account) -> Result<(), Error> {
        log::report_panics();
        <P as Provider>::verify(&account)
    }

    fn quota(account: Account) -> Result<Vec<Allowance>, Error> {
        log::report_panics();
        <P as Provider>::quota(&account)
    }

    fn complete(request: Request) -> Result<Reply, Error> {
        log::report_panics();
        <P as Provider>::complete(&request)
    }
}

/// Makes a type that implements [`Provider`] the entry point of this plugin.
#[macro_export]
macro_rules! export_provider {
    ($provider:ident) => {
        $crate::bindings::export!($provider);
    };
}

impl Account {
    /// The endpoint's scheme, host and port, for a route that lies outside its path.
    pub fn origin(&self) -> &str {
        self.base_url.match_indices('/').nth(2).map_or(&self.base_url, |(end, _)| &self.base_url[..end])
    }
}

impl ListedModel {
    /// A model of which only the id is known.
    pub fn named(id: impl Into<String>) -> Self {
        ListedModel { id: id.into(), context_window: None, accepts_images: None, prices: None }
    }
}

impl Allowance {
    /// A limit that is counted in whole units.
    pub fn counted(name: impl Into<String>, used: f64, limit: f64, renewal: Option<Renewal>) -> Self {
        let share = (limit > 0.0).then(|| used / limit);
        let detail = format!("{} of {}", used as u64, limit as u64);
        Allowance { name: name.into(), used: share, detail, renewal }
    }
}

impl Usage {
    /// No tokens counted.
    pub const NONE: Usage = Usage { input: 0, output: 0, cache_read: 0, cache_write: 0 };
}
