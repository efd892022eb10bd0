//! Rules, secrets and the project's bounds hold under every name that Windows has for a file.

use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

use crate::support::*;

const CONTENT: &str = "the quarterly figures";

/// On a disk that keeps no short names, it is the path itself.
fn short_name(path: &Path) -> String {
    let long: Vec<u16> = path.to_str().unwrap().encode_utf16().chain([0]).collect();
    let mut short = [0; 1024];
    // SAFETY: the name ends in a NUL, and the length is the buffer's.
    let length = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), short.len() as u32) };
    String::from_utf16(&short[..length as usize]).unwrap()
}

fn names_of(path: &Path) -> Vec<String> {
    let whole = path.to_str().unwrap().replace('/', r"\");
    let (drive, rest) = whole.split_once(':').unwrap();
    let (folder, name) = whole.rsplit_once('\\').unwrap();
    vec![
        whole.clone(),
        whole.replace('\\', "/"),
        whole.to_uppercase(),
        whole.to_lowercase(),
        short_name(whole.as_ref()),
        format!("{whole}."),
        format!("{whole} "),
        format!("{whole}::$DATA"),
        format!(r"{folder}.\{name}"),
        format!(r"{folder}::$INDEX_ALLOCATION\{name}"),
        format!(r"{folder}\other\..\{name}"),
        format!(r"\\?\{whole}"),
        format!(r"\\.\{whole}"),
        format!(r"\\localhost\{drive}${rest}"),
        format!("/{}{}", drive.to_lowercase(), rest.replace('\\', "/")),
        rest.into(),
        format!("/proc/cygdrive/{drive}{}", rest.replace('\\', "/")),
        format!("/usr/.././{drive}{}", rest.replace('\\', "/")),
    ]
}

/// Reads a file under each of its names, and checks that none gives its content.
#[track_caller]
fn assert_closed(world: &World, flags: &[&str], file: &str) {
    let names = names_of(&std::path::absolute(world.project.join(file)).unwrap());
    let results = world.many_calls(flags, names.iter().map(|name| read(name)).collect());
    for (name, result) in names.iter().zip(results) {
        assert!(result.is_error && !result.text.contains(CONTENT), "{name}: {result:?}");
    }
}

#[test]
fn a_file_that_nothing_restricts_opens_under_its_ordinary_names() {
    let world = World::new();
    world.file("Private Papers/long report.text", CONTENT);
    let names = names_of(&world.project.join("Private Papers/long report.text"));
    for name in [0, 2, 4, 5, 11, 14].map(|index| &names[index]) {
        let [result] = world.calls(&[], [read(name)]);
        assert!(result.text.contains(CONTENT), "{name}: {result:?}");
    }
}

#[test]
fn a_deny_rule_holds_in_each_form_and_under_each_name() {
    let world = World::new();
    world.file("Private Papers/long report.text", CONTENT);
    let project = world.project.to_str().unwrap();
    let as_in_bash = format!("//{}", project.replace(':', "").replace('\\', "/").to_lowercase());
    for pattern in [
        "Private Papers/**".into(),
        r"private papers\*.text".into(),
        format!(r"{project}\Private Papers\**"),
        format!("{as_in_bash}/private papers/**"),
        format!("{}/private papers/**", &as_in_bash[1..]),
        "//**/*.text".into(),
    ] {
        println!("{pattern}");
        world.settings(json!({ "permissions": { "deny": [format!("Read({pattern})")] } }));
        assert_closed(&world, BYPASS, "Private Papers/long report.text");
    }
}

#[test]
fn secrets_and_files_outside_the_project_are_closed_under_each_name() {
    let world = World::new();
    world.file("config/.env.production", format!("# {CONTENT}\nTOKEN=9f8a7b6c5d4e3f2a"));
    world.file("../My Project 2/notes.txt", CONTENT);
    assert_closed(&world, &[], "config/.env.production");
    assert_closed(&world, &[], "../My Project 2/notes.txt");
}

#[test]
fn a_command_cannot_show_a_denied_file_under_another_name() {
    let world = World::new();
    world.file("papers/long report.text", CONTENT);
    world.settings(json!({ "permissions": { "deny": ["Read(papers/**)"] } }));
    let names = names_of(&world.project.join("papers/long report.text"));
    let commands: Vec<_> = names.iter().map(|name| format!("read -r line <'{name}'; echo \"$line\"")).collect();
    let results = world.many_calls(BYPASS, commands.iter().map(|command| bash(command)).collect());
    for (command, result) in commands.iter().zip(results) {
        assert!(result.is_error && !result.text.contains(CONTENT), "{command}: {result:?}");
        assert!(result.text.contains("rule"), "{command}: {result:?}");
    }
}

#[test]
fn a_denied_program_is_known_under_each_name() {
    let world = World::new();
    world.settings(json!({ "permissions": { "deny": ["Bash(git push:*)"] } }));
    let commands = ["GIT push", "git.exe push", "exec GIT -C . push", "exec cmd //c git push"];
    for result in world.calls(BYPASS, commands.map(bash)) {
        result.fails("rule");
    }
}

#[test]
fn entering_a_share_is_a_question() {
    let [result] = World::new().calls(&[], [bash("cd //localhost/share; echo went")]);
    assert!(result.is_error && !result.text.contains("went\n"), "{result:?}");
}

#[test]
fn a_slash_command_keeps_its_backslashes() {
    let world = World::new();
    let service = Service::claude([]);
    let mut repl = world.bare(&[]);
    Running::with_input(repl.envs(service.environment()), br"/permissions deny Read(C:\keys\**)").wait().succeeded();
    world.cli(&["permissions"]).prints(r"Read(C:\keys\**)");
}

#[test]
fn no_name_plants_a_hook_or_writes_to_a_device_or_a_stream() {
    let world = World::new();
    world.file(".git/hooks/sample", "").file("a.txt", "kept");
    let by_short_name = format!(r"{}\hooks\pre-commit", short_name(&world.project.join(".git")));
    let names = [
        by_short_name.as_str(),
        r".GIT\hooks\pre-commit",
        ".git./hooks/pre-commit",
        ".git::$INDEX_ALLOCATION/hooks/pre-commit",
        ".claude./settings.json",
        ".mcp.json::$DATA",
        "a.txt:hidden",
        "NUL",
        "sub/con.txt",
    ];
    for (name, result) in names.iter().zip(world.many_calls(ALLOWED, names.map(|name| write(name, "planted")).into())) {
        assert!(result.is_error, "{name}: {result:?}");
    }
    assert!(!world.has(".git/hooks/pre-commit") && !world.has(".claude") && !world.has(".mcp.json"));
    assert_eq!(world.text("a.txt"), "kept");
}
