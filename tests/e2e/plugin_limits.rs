//! A real component that misbehaves, in the real runtime. Each fault costs one call.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use context_code::net::Http;
use context_code::plugins::{Gate, Key, Limits, Plugin, ProviderComponent, Runtime, Source};

use crate::support::*;

/// The plugin takes its orders as a model's name, and reports through its error.
async fn attempt(service: &Service, orders: &[&str]) -> Vec<String> {
    static WASM: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("plugins");
        let build =
            ["build", "--quiet", "--package=provider-unruly", "--profile=plugin", "--target=wasm32-unknown-unknown"];
        assert!(Command::new(env!("CARGO")).args(build).arg("--target-dir").arg(&folder).status().unwrap().success());
        let module = std::fs::read(folder.join("wasm32-unknown-unknown/plugin/provider_unruly.wasm")).unwrap();
        wit_component::ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
    });
    let plugin =
        Plugin::new(Source { manifest: include_str!("../plugins/unruly/plugin.toml"), wasm: &WASM, digest: "" })
            .unwrap();
    let cache = tempfile::tempdir().unwrap();
    let runtime = Runtime::new(cache.path().into(), Limits { cpu: Duration::from_secs(1), memory: 32 << 20 }).unwrap();
    let key = Key::new(plugin.manifest.provider.key.as_ref().unwrap(), KEY.into()).unwrap();
    let gate = Gate::new(Arc::new(Http::new(None)), service.url.parse().unwrap(), Some(key), PATIENCE);
    let component = ProviderComponent::load(Arc::new(runtime), &plugin, Arc::new(gate)).await.unwrap();
    let mut reports = Vec::new();
    for order in orders {
        reports.push(component.describe_model(order).await.unwrap_err().message);
        assert_eq!(component.list_models().await.unwrap()[0].id, "still here");
    }
    reports
}

#[tokio::test]
async fn a_hang_a_trap_and_greed_are_stopped() {
    let reports = attempt(&Service::claude([]), &["spin", "panic", "hoard", "flood", "hammer"]).await;
    for (report, reason) in
        reports.iter().zip(["limit of 1s", "wasm trap", "32 MiB of memory", "more than 64 MiB", "16 requests"])
    {
        assert!(report.starts_with("the unruly plugin was stopped") && report.contains(reason), "{report}");
    }
}

#[tokio::test]
async fn a_plugin_reaches_only_its_own_origin() {
    let (own, other) = (Service::claude([]), Service::claude([]));
    let disguised = format!("fetch {}@{}", own.url, other.address);
    let reports = attempt(&own, &[&format!("fetch {}", other.url), &disguised, "forge-host"]).await;
    assert!(reports[..2].iter().all(|report| report.contains("may reach only")), "{reports:?}");
    assert!(reports[2].contains("may not send the header 'host'"), "{reports:?}");
    assert_eq!(own.connections() + other.connections(), 0);
}

#[tokio::test]
async fn the_service_gets_the_key_and_the_plugin_does_not() {
    let service = Service::claude([Step::Raw(Response::new(401, format!("body {KEY}")).header("x-echo", KEY))]);
    let seen: String = attempt(&service, &["spy"]).await[0].chars().rev().collect();
    assert_eq!(service.request(0).headers["x-api-key"], KEY);
    assert!(seen.contains("body [key]") && seen.contains("x-echo") && !seen.contains(KEY), "{seen}");
}
