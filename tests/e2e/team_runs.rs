//! Runs from plan to report, and their survival of a kill.

use std::time::{Duration, Instant};

use crate::support::*;

fn builds_its_file(request: &Request) -> Step {
    let domain = request.domain();
    request.next_of([write(&format!("{domain}.txt"), &domain)])
}

fn with_team(service: &Service, seats: &str) -> World {
    let world = World::new();
    world.log_in("claude/main", service, KEY).cli(&format!("workspace setup t {seats}")).succeeded();
    world
}

#[test]
fn the_walk_through_leaves_files_from_two_providers_and_undo_takes_them_back() {
    let (held, release) = std::sync::mpsc::channel();
    let claude = Service::deciding(Wire::Messages, move |request| match request.results().len() {
        0 if request.offers("FinishTask") => reply([write("ui/login.html", "<form>")]),
        1 => reply([outside("echo approved")]),
        _ if request.offers("SubmitReview") => submit("SubmitReview", &json!({ "findings": [] })),
        _ => finish("done", "Built the form.").altered({
            let (pace, paced) = std::sync::mpsc::channel();
            held.send(pace).unwrap();
            |response| response.pace = Some(paced)
        }),
    });
    let openai = planner(Wire::Responses, plan(&[("frontend", &[]), ("backend", &[])]), |request| {
        request.next_of([bash("mkdir api; echo login > api/login.py")])
    });
    let world = World::new();
    world.file("README", "Shop").committed();
    let mut command = world.bare(&[]);
    command.env("ANTHROPIC_BASE_URL", &claude.url).env("OPENAI_BASE_URL", format!("{}/v1", openai.url));
    world.cli("provider claude profile main").succeeded();
    let mut repl = Terminal::start(&command, 110, 40);
    repl.wait_for("mode · ");
    for (provider, profile) in [("claude", "main"), ("openai", "work")] {
        repl.send(&format!("/provider {provider} profile {profile}")).wait_for(&format!("Using {provider}/{profile}"));
        repl.send("/login");
        if provider == "openai" {
            repl.wait_for("API key");
            repl.press("k");
        }
        repl.wait_for("Enter accepts");
        repl.send(KEY).wait_for(&format!("Saved the key of {provider}/{profile}"));
        repl.send("/model alpha").wait_for(&format!("{provider}/{profile} · alpha · default"));
    }
    repl.send("/workspace setup core-dev orchestrator=backend claude/main:frontend openai/work:backend")
        .wait_for("autonomous");
    repl.send("/orchestrate core-dev crear login con \"UI\" y API").wait_for("Run this plan?");
    let screen = repl.everything();
    assert!(
        ["no agent for docs, planning", "POST /login", "crear login con \"UI\" y API"]
            .iter()
            .all(|words| screen.contains(words)),
        "{screen}"
    );
    repl.press("\r").wait_for("frontend · claude/frontend-lead asks:");
    repl.wait_for("Go ahead?");
    repl.press("1").wait_for("frontend · claude/frontend-lead · 2 steps · 220 tokens");
    assert!(!world.has("api") && !world.has("ui"));
    drop(release.recv().unwrap());
    repl.wait_idle("To add that work");
    assert_eq!([world.text("ui/login.html"), world.text("api/login.py")], ["<form>", "login\n"]);
    assert!(
        claude.request(0).mentions("POST /login") && world.sh("git worktree list; git branch").lines().count() == 2
    );
    let kinds = world.on_run("messages").succeeded().stdout;
    assert!(
        ["global-plan", "squad-plan", "domain-report · frontend", "Built the form.", "run-report", "Reviewed by"]
            .iter()
            .all(|kind| kinds.contains(kind)),
        "{kinds}"
    );
    world.on_run("show").prints("completed");
    repl.send("/undo").wait_for("/redo takes this back");
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn a_writer_starts_from_the_users_present_files_and_what_it_depends_on() {
    let look = "cat tracked new backend.txt node_modules/left/index.js node_modules/own/a; ls .env gone frontend.txt 2>&1 | wc -l; git status --short; git log --oneline | grep -c first";
    let service =
        planner(Wire::Messages, plan(&[("backend", &[]), ("frontend", &[]), ("docs", &["backend"])]), move |request| {
            match &*request.domain() {
                "docs" => request
                    .next_of([bash(look), bash("rm tracked; chmod +x new; ln -s new link; printf 'a\\r\\n' > crlf")]),
                _ => builds_its_file(request),
            }
        });
    let world = with_team(&service, "claude/main:backend claude/main:frontend claude/main:docs");
    world
        .file("tracked", "old")
        .file("gone", "")
        .file(".gitignore", "node_modules/\n")
        .file(".gitattributes", "* text=auto\n")
        .file("own/a", "")
        .committed();
    world
        .file("tracked", "edited ")
        .file("new", "untracked ")
        .file(".env", "K=1")
        .file("node_modules/left/index.js", " installed")
        .file("own/a", " workspace\n");
    let before = world.sh("rm gone; ln -s ../own node_modules/own; git ls-files --stage");
    world.cli("orchestrate t Go --yes").prints("Changed 6 files");
    let seen = service.requests().into_iter().rfind(|request| request.domain() == "docs").unwrap();
    assert!(seen.mentions("Built the backend."));
    assert_eq!(seen.results()[0].text, "edited untracked backend installed workspace\n3\n1");
    assert_eq!(world.sh("test ! -e tracked; test -x new; readlink link; cat crlf frontend.txt"), "new\na\r\nfrontend");
    assert_eq!(world.sh("git ls-files --stage"), before);
    assert_eq!(world.sh("find ../.context/runs -mindepth 1 -type d"), "");
}

#[test]
fn a_lead_delegates_to_its_members_and_finishes_their_work() {
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), |request| match &*request.domain() {
        _ if request.mentions("Delegate its task") => submit(
            "SubmitPlan",
            &json!({"tasks":[{"member":"claude/a","brief":"Build the schema."},{"member":"claude/b","brief":"Build the api.","depends_on":["claude/a"]}]}),
        ),
        "api" => request.next_of([bash("cp schema.txt api.txt")]),
        "backend" => request.next_of([bash("cat schema.txt api.txt > all.txt")]),
        _ => builds_its_file(request),
    });
    let world = with_team(&service, "claude/main:backend");
    for line in [
        "agent create claude a",
        "agent create claude b",
        "team add-member t backend claude/a",
        "team add-member t backend claude/b",
    ] {
        world.cli(line).succeeded();
    }
    world.committed().cli("orchestrate t Go --yes").succeeded();
    assert_eq!(world.text("all.txt"), "schemaschema");
    let domain = world.on_run("domain backend").succeeded().stdout;
    assert_eq!((domain.matches("member-report").count(), domain.matches("domain-report").count()), (2, 1), "{domain}");
}

#[test]
fn a_plan_gets_three_tries() {
    let cycle = plan(&[("backend", &["frontend"]), ("frontend", &["backend"])]);
    let service = Service::claude([
        say(&plan(&[("backend", &[])]).to_string()),
        submit("SubmitPlan", &plan(&[("elsewhere", &[])])),
        submit("SubmitPlan", &cycle),
        submit("SubmitPlan", &plan(&[("backend", &[])])),
        finish("done", "Built."),
        submit("SubmitReview", &json!({ "findings": [] })),
    ]);
    let world = with_team(&service, "claude/main:backend claude/main:frontend");
    world.cli("orchestrate t Go --yes").failed(1, "in 3 tries").failed(1, "cycle");
    assert!(service.request(1).mentions("Only a valid call to SubmitPlan") && service.requests().len() == 3);
    service.request(2).results()[0].fails("'elsewhere' is not one of: backend, frontend");
    world.on_run("resume").prints("completed");
    assert_eq!(world.task_of("frontend")["note"], "The plan gives it nothing to do.");
}

#[test]
fn writers_take_turns_without_git_and_at_a_profiles_limit() {
    for has_git in [false, true] {
        let service =
            planner(Wire::Messages, plan(&[("backend", &[]), ("frontend", &[]), ("docs", &[])]), builds_its_file);
        let world = with_team(&service, "claude/main:backend claude/main:frontend claude/main:docs");
        if has_git {
            world.committed().cli("config teamLimitPerProfile 1").succeeded();
        }
        world.cli("orchestrate t Go --yes").succeeded();
        let mut order: Vec<_> =
            service.requests().iter().map(Request::domain).filter(|domain| !domain.is_empty()).collect();
        order.dedup();
        assert!(order.len() == 3 && world.has("docs.txt"), "{order:?}");
        world.cli("undo").succeeded();
        assert_eq!(world.sh("ls"), "");
    }
}

#[test]
fn fifty_kills_each_end_in_the_same_files_and_one_report_for_each_task() {
    let service = planner(
        Wire::Messages,
        plan(&[("backend", &[]), ("frontend", &[]), ("docs", &["backend", "frontend"])]),
        |request| match &*request.domain() {
            "docs" => request.next_of([bash("cat backend.txt frontend.txt > docs.txt")]),
            domain => request.next_of([
                bash(&format!("echo {domain} > {domain}.txt")),
                bash(&format!("sed 's/^{domain}$/& done/' shared > /tmp/s; cp /tmp/s next; mv next shared")),
            ]),
        },
    );
    let world = with_team(&service, "claude/main:backend claude/main:frontend claude/main:docs");
    let mut random = fastrand::Rng::with_seed(9);
    world.file("shared", "backend\n1\n2\n3\nfrontend\n").committed();
    let mut whole = Duration::ZERO;
    let mut expected = None;
    let mut cut_short = 0;
    for round in 0..=50 {
        world.cli("orchestrate t Go").succeeded();
        let id = world.latest_run();
        let started = Instant::now();
        let running = Running::start(&mut world.bare(&["run", "resume", &id]));
        if round > 0 {
            // The point of the kill is the test's input, and not a wait.
            std::thread::sleep(whole.mul_f64(random.f64()));
            running.signal(libc::SIGKILL);
        }
        if running.wait().status.is_none() {
            cut_short += 1;
        } else {
            whole = started.elapsed();
        }
        world.on_run("resume").succeeded();
        let files = world.sh("git status --short; tail shared *.txt; git checkout -q .; git clean -qf");
        assert_eq!(expected.get_or_insert(files.clone()), &files, "round {round}");
        let messages = world.on_run("messages").stdout;
        assert_eq!(
            [messages.matches("domain-report").count(), messages.matches("run-report").count()],
            [3, 1],
            "{messages}"
        );
    }
    assert!(expected.unwrap().contains("backend done\n1\n2\n3\nfrontend done") && cut_short > 20, "{cut_short}");
}
