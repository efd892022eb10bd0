//! TLS, proxies, redirects, and keeping the key where it belongs.

use crate::support::*;

fn two_steps() -> [Step; 2] {
    [reply([call("Glob", json!({ "pattern": "*" }))]), say("Done.")]
}

#[test]
fn https_trusts_the_systems_roots_and_a_private_ca_and_nothing_else() {
    let world = World::new();
    let tls = Tls::for_host("localhost");
    world.file("ca.pem", &tls.ca_pem).file("other.pem", Tls::for_host("localhost").ca_pem).file("empty.pem", "");
    let run = |variables: &[(&str, &str)]| {
        let service = Service::start(Wire::Messages, Some(&tls), two_steps());
        let finished = Running::start(world.command(&service, &["-p", "Go"]).envs(variables.iter().copied())).wait();
        assert_eq!(service.connections(), 1, "the connection was not reused, or a bad certificate was retried");
        finished
    };
    run(&[]).failed(1, "CONTEXT_CA_FILE");
    run(&[("CONTEXT_CA_FILE", "other.pem")]).failed(1, "cannot trust");
    run(&[("CONTEXT_CA_FILE", "empty.pem")]).failed(1, "empty.pem holds no PEM certificate");
    run(&[("CONTEXT_CA_FILE", "ca.pem")]).succeeded();
    // This variable moves the system's roots on Linux, and a private CA adds to them.
    if cfg!(target_os = "linux") {
        run(&[("SSL_CERT_FILE", "ca.pem"), ("CONTEXT_CA_FILE", "other.pem")]).succeeded();
    }
}

#[test]
fn a_certificate_for_another_name_is_refused() {
    let world = World::new();
    let tls = Tls::for_host("elsewhere.test");
    let service = Service::start(Wire::Messages, Some(&tls), []);
    world.file("ca.pem", &tls.ca_pem).settings(json!({ "caFile": "~/project/ca.pem" }));
    world.task(&service, &[]).failed(1, "not valid for name");
    assert!(service.requests().is_empty());
}

#[test]
fn a_proxy_carries_remote_traffic_and_is_spared_local_traffic() {
    let world = World::new();
    let tls = Tls::for_host("models.test");
    let remote = Service::start(Wire::Messages, Some(&tls), two_steps());
    let local = Service::claude(two_steps());
    let (proxy, log) = proxy_to(remote.address);
    let variables = [("HTTPS_PROXY", proxy.as_str()), ("HTTP_PROXY", &proxy), ("CONTEXT_CA_FILE", "ca.pem")];
    let mut command = world.file("ca.pem", &tls.ca_pem).command(&remote, &["-p", "Go"]);
    Running::start(command.envs(variables).env("ANTHROPIC_BASE_URL", "https://models.test")).wait().succeeded();
    Running::start(world.command(&local, &["-p", "Go"]).envs(variables)).wait().succeeded();
    assert_eq!(*log.lock().unwrap(), ["CONNECT models.test:443"]);
}

#[test]
fn a_redirect_is_followed_only_within_its_origin() {
    let other = Service::claude([]);
    let redirect = |to: &str| Step::Raw(Response::new(307, "").header("location", format!("{to}/v1/messages")));
    let world = World::new();
    let service = Service::claude([redirect(""), say("Done."), redirect(&other.url)]);
    world.task(&service, &[]).succeeded();
    world.task(&service, &[]).failed(1, "nothing is sent there");
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_key_that_an_error_echoes_is_not_shown_or_stored() {
    let echo = Wire::Messages.error("authentication_error", &format!("bad key {KEY}"));
    let service =
        Service::claude([Response::new(401, &echo), Response::new(200, format!("data: {echo}\n\n"))].map(Step::Raw));
    let world = World::new();
    for _ in 0..2 {
        world.task(&service, &[]).failed(1, "bad key [key]");
    }
    for entry in world.config.read_dir().unwrap().flatten().filter(|entry| entry.path().is_file()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).contains(KEY));
    }
}

#[test]
fn a_key_is_trimmed_and_a_password_in_the_address_becomes_a_header() {
    let world = World::new();
    let claude = Service::claude([say("Done.")]);
    let ollama = Service::new(Wire::Ollama, [say("Done.")]);
    let with_key =
        |key: &str| Running::start(world.command(&claude, &["-p", "Go"]).env("ANTHROPIC_API_KEY", key)).wait();
    with_key(&format!(" {KEY}\r\n")).succeeded();
    with_key("sk-one\nx-two: three").failed(1, "Copy it again");
    Running::start(world.bare(&["-p", "Go"]).env("OLLAMA_HOST", format!("http://me:p%40ss@{}", ollama.address)))
        .wait()
        .succeeded();
    assert_eq!(ollama.request(0).headers["authorization"], "Basic bWU6cEBzcw==");
}
