//! The interface in Spanish.

use regex::Regex;

use crate::support::*;

/// No English sentence does without these, and none is a word in Spanish.
const ENGLISH_WORDS: &str = "the|is|are|to|of|and|with|for|you|your|this|that|not|it|its|in|from|or|be|one|what|which";

#[track_caller]
fn assert_spanish(text: &str) {
    // Commands, flags, paths and names have other signs beside their words.
    let english = Regex::new(&format!(r"(?im)(?:^|[ (])(?:{ENGLISH_WORDS})(?:[ ,:]|\.?$)")).unwrap();
    let lines: Vec<_> = text.lines().filter(|line| english.is_match(line)).collect();
    assert!(lines.is_empty(), "this is English:\n{}\n\nin:\n{text}", lines.join("\n"));
}

fn repl(command: &mut std::process::Command) -> Terminal {
    Terminal::start(command.env("LANG", "es_CO.UTF-8"), 100, 50)
}

#[test]
fn the_first_run_and_its_approvals_are_in_spanish_and_the_model_gets_english() {
    let touch = |name: &str| reply([outside(&format!("touch {name}"))]);
    let server = Service::new(
        Wire::Chat,
        [touch("uno"), touch("dos"), touch("tres"), reply([read("falta"), read(".env")]), say("Hecho.")],
    );
    let world = World::new();
    world.file(".env", "API_TOKEN=k3y-9f8e7d");
    let mut repl = repl(&mut world.bare(&[]));
    assert_spanish(&repl.wait_for("Elige un proveedor"));
    assert_spanish(&repl.send("compatible").wait_for("La dirección del servidor"));
    assert_spanish(&repl.press(ctrl('u')).send(&server.address.to_string()).wait_for("Clave de API"));
    assert_spanish(&repl.send(KEY).wait_for("Elige un modelo"));
    assert_spanish(&repl.send("beta").wait_for("modo default"));
    assert_spanish(&repl.send("Hola").wait_for("¿Continuar?"));
    repl.send("Sí").wait_for("? Bash touch dos");
    repl.send("no").wait_for("? Bash touch tres");
    repl.send("siempre").wait_for("? Read");
    repl.send("no").wait_idle("Hecho.");
    assert_eq!(["uno", "dos", "tres"].map(|name| world.has(name)), [true, false, true]);
    world.cli("permissions").prints("touch");
    assert!(server.latest().body.to_string().chars().all(|c| !"áéíóúñ¿".contains(c)), "{:#}", server.latest().body);
    server.results()[3].says("does not exist");
}

#[test]
fn a_team_run_is_in_spanish() {
    let order = json!({ "contracts": "POST /login", "check": "true", "tasks": [{ "domain": "backend", "brief": "Crea la API.", "depends_on": [] }] });
    let service = planner(Wire::Messages, order, |request| match request.results().len() {
        0 => reply([write("api.txt", "api")]),
        _ => finish("done", "Creé la API."),
    });
    let world = World::new();
    world.with_team(&service, &["backend"]);
    let mut repl = repl(&mut world.bare(&[]));
    repl.wait_for("modo default");
    assert_spanish(&repl.send("/orchestrate t Crear el login").wait_for("¿Ejecutar este plan?"));
    repl.send("sí").wait_idle("Cambios en 1 archivo");
    let id = world.latest_run();
    for (command, last) in [
        ("/team show t", "Miembros"),
        (&format!("/run show {id}"), "política"),
        ("/cost", "Solicitudes"),
        ("/undo", "/redo"),
    ] {
        repl.send(command).wait_idle(last);
    }
    assert_spanish(&repl.everything());
    assert!(service.request(0).mentions("You orchestrate a team") && service.request(1).mentions("Your task:"));
    assert_eq!(world.task_of("backend")["state"], "completed");
}

#[test]
fn every_commands_help_is_in_spanish() {
    let world = World::new();
    world.cli("config language es").prints("es");
    let reference = include_str!("../../docs/commands.md");
    let mut slash_lines = vec!["/ayuda".to_owned(), "/help keys".into(), "/help all".into()];
    for row in reference.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()) {
        let words: Vec<_> = row
            .split(' ')
            .take_while(|word| word.chars().all(|c| c.is_ascii_lowercase() || "-/".contains(c)))
            .collect();
        match &words[..] {
            ["context", path @ ..] => {
                assert_spanish(&world.cli(&[path, &["--help"]].concat().join(" ")).prints("Uso:").stdout)
            }
            [name, ..] => slash_lines.push(format!("/help {name}")),
            [] => {}
        }
    }
    let service = Service::claude([]);
    let shown = Running::with_input(&mut world.command(&service, &[]), slash_lines.join("\n").as_bytes()).wait();
    assert_spanish(&shown.prints("Conversación").stdout);
}

#[test]
fn the_setting_beats_the_locale_and_json_stays_english() {
    let world = World::new();
    let in_spanish = |line: &[&str]| Running::start(world.bare(line).env("LC_ALL", "es_ES.UTF-8")).wait();
    for (mistake, status) in
        [(&["team", "show", "nadie"][..], 1), (&["team", "show"], 2), (&["--max-turns", "x"], 2), (&["-p", "Hola"], 1)]
    {
        assert_spanish(&in_spanish(mistake).failed(status, "").stderr);
    }
    for line in [&["doctor", "--json"][..], &["-p", "Hola", "--output-format", "json"]] {
        assert!(in_spanish(line).stdout.chars().all(|c| !"áéíóúñ".contains(c)));
    }
    world.cli("config language fr").failed(1, "en, es");
    world.cli("config language en").succeeded();
    in_spanish(&["--help"]).prints("Usage:");
}

#[test]
fn a_phone_answers_in_spanish_whatever_the_setting() {
    let service = Service::claude([reply([outside("touch uno")]), reply([outside("touch dos")]), say("Hecho.")]);
    let world = World::new();
    let (_repl, bot) = world.paired(&service, &[]);
    let number = bot.write(OWNER, "Hola").sent.wait_for("touch uno").text.rsplit(' ').next().unwrap().to_owned();
    bot.write(OWNER, &format!("/sí {number}")).sent.wait_for("touch dos\n");
    // A bare word does not count until there has been time to read the question.
    loop {
        bot.sent.clear();
        if !bot.write(OWNER, "Siempre.").sent.wait_for("").text.contains("Say which question") {
            break;
        }
    }
    bot.sent.wait_for("Hecho.");
    assert!(world.has("uno") && world.has("dos") && !world.cli("permissions").stdout.contains("touch"));
}

#[test]
fn a_search_finds_other_forms_of_a_word_and_shows_their_line() {
    let world = World::new();
    let text = "Notas del proyecto\nOtra línea cualquiera\nLa VALIDACIÓN del correo falla\nFin";
    world.file("notas.txt", text).cli("ctx index notas.txt").succeeded();
    Running::start(&mut world.bare(&["memory", "add", text])).wait().succeeded();
    for word in ["validar", "validaciones", "validación", "validacion"] {
        for command in ["ctx search", "memory search"] {
            world.cli(&format!("{command} {word}")).prints("La VALIDACIÓN del correo falla");
        }
    }
    assert!(!world.cli("ctx search valores").stdout.contains("correo"));
}
