//! A policy implements [`Policy`] and names its type in [`export_policy!`](crate::export_policy).

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        world: "policy",
        pub_export_macro: true,
        export_macro_name: "export_policy_world",
        default_bindings_module: "context_sdk::policy::bindings",
        with: { "context:plugin/log@0.1.0": crate::bindings::context::plugin::log },
    });
}

pub use bindings::exports::context::plugin::selection::{Candidate, Decision, Occasion, Question, Score, Task};

/// `wit/policy.wit` documents the question and the decision.
pub trait Policy {
    fn choose(question: Question) -> Decision;
}

impl<P: Policy> bindings::exports::context::plugin::selection::Guest for P {
    fn choose(question: Question) -> Decision {
        crate::log::report_panics();
        <P as Policy>::choose(question)
    }
}

/// Makes a type that implements [`Policy`] the entry point of this plugin.
#[macro_export]
macro_rules! export_policy {
    ($policy:ident) => {
        $crate::policy::bindings::export_policy_world!($policy);
    };
}
