//! A bridge implements [`Bridge`] and names its type in [`export_bridge!`](crate::export_bridge). Pairing, the allow-list,
//! the queue and approvals are the host's: a bridge only carries messages.

mod executor;
pub mod markup;
mod network;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        world: "bridge",
        pub_export_macro: true,
        export_macro_name: "export_bridge_world",
        default_bindings_module: "context_sdk::bridge::bindings",
        with: {
            "context:plugin/http@0.1.0": crate::bindings::context::plugin::http,
            "context:plugin/log@0.1.0": crate::bindings::context::plugin::log,
            "context:plugin/system@0.1.0": crate::tool::bindings::context::plugin::system,
        },
    });
}

pub use bindings::context::plugin::exchange::{
    Button, Delivery, Frame, Incoming, News, Order, Outgoing, Reply, report,
};
pub use bindings::context::plugin::{attachments, topics, vault};
pub use bindings::exports::context::plugin::messenger::Trouble;
pub use executor::{next_order, race, sleep, spawn};
pub use network::{Frames, Socket, fetch, post_json};

/// `wit/bridge.wit` documents each function.
pub trait Bridge: 'static {
    fn run(address: String) -> impl Future<Output = Result<(), Trouble>>;

    fn verify(_address: String) -> impl Future<Output = Result<(), Trouble>> {
        async { Ok(()) }
    }
}

impl<B: Bridge> bindings::exports::context::plugin::messenger::Guest for B {
    fn run(address: String) -> Result<(), Trouble> {
        crate::log::report_panics();
        executor::block_on(<B as Bridge>::run(address))
    }

    fn verify(address: String) -> Result<(), Trouble> {
        crate::log::report_panics();
        executor::block_on(<B as Bridge>::verify(address))
    }
}

impl From<crate::http::Failure> for Trouble {
    fn from(failure: crate::http::Failure) -> Self {
        Trouble::Passing(failure.words().into())
    }
}

/// Makes a type that implements [`Bridge`] the entry point of this plugin.
#[macro_export]
macro_rules! export_bridge {
    ($bridge:ident) => {
        $crate::bridge::bindings::export_bridge_world!($bridge);
    };
}
