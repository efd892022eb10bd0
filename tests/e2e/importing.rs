//! `context import`.

use crate::support::*;

const TOKEN: &str = "hush-hush-12345678";

fn with_both_agents() -> World {
    let world = World::new();
    let odd = json!({ "command": "python3", "args": [in_repository("tests/peers/odd_server.py"), "0"], "env": { "API_TOKEN": TOKEN } });
    let projects = json!({
        world.project.to_str().unwrap(): { "mcpServers": { "here": { "type": "http", "url": "http://127.0.0.1:1/mcp" } } },
        "/elsewhere": { "mcpServers": { "there": { "command": "x" } } },
    });
    world.file(
        "../.claude.json",
        json!({ "primaryApiKey": "login-words", "mcpServers": { "odd": odd }, "projects": projects }).to_string(),
    );
    let hook = |command: &str| json!([{ "hooks": [{ "type": "command", "command": command }] }]);
    let settings = json!({
        "permissions": { "allow": ["Bash(touch a)", "Edit(/etc/**)"] },
        "hooks": { "SessionStart": hook("echo hook-words"), "TeammateIdle": hook("true") },
        "enabledPlugins": { "kit@shop": true, "off@shop": false },
    });
    world.file("../.claude/settings.json", settings.to_string());
    let record = json!([{ "scope": "user", "installPath": world.home.join(".claude/plugins/cache/kit") }]);
    world.file(
        "../.claude/plugins/installed_plugins.json",
        json!({ "plugins": { "kit@shop": record, "off@shop": record } }).to_string(),
    );
    let in_kit = |path: &str, text: &str| world.file(&format!("../.claude/plugins/cache/kit/{path}"), text);
    in_kit("skills/ship/SKILL.md", "---\ndescription: Ships\n---\nRun ${CLAUDE_PLUGIN_ROOT}/say.sh");
    in_kit("say.sh", "echo kit-words in $(basename \"$CLAUDE_PLUGIN_ROOT\")");
    in_kit(
        "hooks/hooks.json",
        &json!({ "hooks": { "SessionStart": hook("sh \"${CLAUDE_PLUGIN_ROOT}/say.sh\"") } }).to_string(),
    );
    let config = "model = 'm'\n[mcp_servers.docs]\nurl = 'http://127.0.0.1:1/mcp'\nbearer_token_env_var = 'DOCS_TOKEN'\n\
                  [mcp_servers.idle]\ncommand = 'x'\nenabled = false";
    world
        .file("../.codex/config.toml", config)
        .file("../.codex/rules/default.rules", "prefix_rule(pattern=['touch', 'b'], decision='forbidden')");
    // Opening one of these would wait for ever.
    world.sh("mkfifo ../.claude/.credentials.json ../.codex/auth.json");
    world
}

#[test]
fn all_is_shown_first_and_then_works_here() {
    let world = with_both_agents();
    let shown = world.cli("import").prints("Nothing was imported");
    for words in [
        "MCP server odd",
        "MCP server here",
        "MCP server docs",
        "echo hook-words",
        "Bash(touch b:*)",
        "Plugin kit",
        "Edit(~/.claude/etc/**)",
    ] {
        assert!(shown.stdout.contains(words), "{words}: {shown:?}");
    }
    assert!(shown.stderr.contains("TeammateIdle hooks of Claude Code cannot be imported"));
    assert!(
        ![TOKEN, "login-words", "server there", "server idle", "Plugin off"]
            .iter()
            .any(|words| shown.stdout.contains(words))
    );
    assert!(!world.has("../.context/mcp.json"));

    world.cli("import --yes").prints("Imported");
    world.cli("import").prints("nothing to import");
    assert!(!world.stores(TOKEN) && world.text("../.context/mcp.json").contains("Bearer ${DOCS_TOKEN}"));
    world.sh("rm -r ../.claude/plugins");
    let request = world.ask("/kit:ship");
    assert!(
        ["hook-words", "kit-words in kit", "bundles/kit/say.sh"].iter().all(|words| request.mentions(words)),
        "{}",
        request.body
    );
    let calls = [bash("touch a"), bash("touch b"), call("mcp__odd__look_up", json!({ "id": 7 }))];
    let results = world.attempt(&["--permission-mode", "ask", "--allowedTools", "mcp__odd"], calls);
    assert_eq!(results.map(|result| result.is_error), [false, true, false]);
}

#[test]
fn the_first_run_offers_it_and_only_what_is_approved_comes_in() {
    let world = with_both_agents();
    let service = Service::claude([]);
    let mut repl = Terminal::start(&world.command(&service, &[]), 100, 50);
    repl.wait_for("See what can be imported?");
    repl.press("y").wait_for("Choose one by one");
    repl.press("c").wait_for("Import it?");
    repl.press("n").wait_until("the second server", |display| display.screen().matches("MCP server odd").count() == 2);
    repl.press("y").wait_for("Imported: MCP server odd");
    repl.press(ESC).wait_for("Stopped. This was kept: MCP server odd.");
    let servers: Value = serde_json::from_str(&world.text("../.context/mcp.json")).unwrap();
    assert_eq!(servers["mcpServers"].as_object().unwrap().keys().collect::<Vec<_>>(), ["odd"]);
    assert!(!world.repl(&service, &[]).send("/help").wait_for("Accounts").contains("imported"));
}

#[test]
fn nothing_is_written_to_another_programs_folder() {
    let world = with_both_agents();
    Running::start(world.bare(&["import", "--yes"]).env("CLAUDE_CONFIG_DIR", world.home.join(".claude")))
        .wait()
        .failed(1, "another program");
}
