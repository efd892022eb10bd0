//! A policy implements [`Policy`] and names its type in [`export_policy!`](crate::export_policy).

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        world: "policy",
        pub_export_macro: true,
        export_macro_name: "export_policy_world",
        default_bindings_module: "context_sdk::policy::bindings",
    });
}

pub use bindings::exports::context::plugin::selection::{
    Candidate, Decision, Guest as Policy, Occasion, Question, Score, Task,
};

/// Makes a type that implements [`Policy`] the entry point of this plugin.
#[macro_export]
macro_rules! export_policy {
    ($policy:ident) => {
        $crate::policy::bindings::export_policy_world!($policy);
    };
}
