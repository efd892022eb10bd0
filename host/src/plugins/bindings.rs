//! The host's side of `wit/`.

pub use provider::context::plugin::{http, log};
pub use tool::context::plugin::system;

pub mod provider {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "provider",
        imports: { "context:plugin/progress": trappable, "context:plugin/log": trappable, default: async | trappable },
        exports: { default: async },
        with: { "context:plugin/http.body": crate::plugins::gate::Body },
    });
}

pub mod searcher {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "searcher",
        exports: { default: async },
        with: { "context:plugin/chat": super::provider::context::plugin::chat },
    });
}

pub mod tool {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "tool",
        imports: { "context:plugin/system": trappable, default: async | trappable },
        exports: { default: async },
        with: { "context:plugin/http": super::http, "context:plugin/log": super::log },
    });
}

pub mod policy {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "policy",
        exports: { default: async },
        with: { "context:plugin/log": super::log },
    });
}

pub mod bridge {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "bridge",
        imports: { default: async | trappable },
        exports: { default: async },
        with: { "context:plugin/http": super::http, "context:plugin/log": super::log, "context:plugin/system": super::system },
    });
}
