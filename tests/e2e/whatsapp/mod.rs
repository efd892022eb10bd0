//! The WhatsApp bridge against a scripted server. No test reaches the real one.

mod noise;
mod phone;
mod server;

use server::{BOT, Person, Server};

use crate::support::*;

const MANIFEST: &str = include_str!("../../../plugins/bridges/whatsapp/plugin.toml");
const BUNDLED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bridge-whatsapp.wasm.deflate"));
const OWNER_OF_BOT: Person = Person("573001234567", "111000");
const COLLEAGUE: Person = Person("34600111222", "222000");
const STRANGER: Person = Person("447700900123", "333000");

/// The bundled component, but for the 32 bytes of the key that it trusts.
fn trusting_our_root() -> Vec<u8> {
    let bundled = miniz_oxide::inflate::decompress_to_vec(BUNDLED).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bundled, &wacore::noise::WA_CERT_PUB_KEY).collect();
    assert_eq!(places.len(), 1);
    [&bundled[..places[0]], noise::public(&noise::root()), &bundled[places[0] + 32..]].concat()
}

/// Reads the QR code as a camera would.
fn scan(screen: &str) -> String {
    let rows: Vec<Vec<char>> =
        screen.lines().filter(|row| row.starts_with("████")).map(|row| row.chars().collect()).collect();
    let is_dark = |x: usize, y: usize| !['█', ['▀', '▄'][y % 2]].contains(&rows[y / 2][x]);
    let grid = rqrr::SimpleGrid::from_func(rows[0].len() - 8, |x, y| is_dark(x + 4, y + 4));
    rqrr::Grid::new(grid).decode().unwrap().1
}

fn wide_repl(world: &World, service: &Service) -> Terminal {
    let repl = Terminal::start(&world.command(service, &[]), 120, 70);
    repl.wait_for("mode · ");
    repl
}

#[test]
fn a_device_links_by_qr_survives_a_restart_and_mirrors_beside_telegram() {
    let service = Service::claude([
        say("**First** answer."),
        say("Second answer."),
        reply([outside("touch approved")]),
        say("Third answer."),
        say("Fourth answer."),
    ]);
    let world = World::new();
    let server = Server::start();
    let bot = Bot::start();
    world
        .add_plugin(&MANIFEST.replace("name = \"whatsapp\"", "name = \"trusting\""), &trusting_our_root())
        .prints("Answer the agent's requests");
    let mut repl = wide_repl(&world, &service);
    repl.send(&format!("/bridge trusting setup --api-url {}", server.url)).wait_for("the number can be banned");
    let qr = scan(&repl.press(ENTER).wait_for("Waiting for the scan"));
    assert!(qr.starts_with("2@first"), "{qr}");
    server.scan(&qr);
    repl.wait_for("Step 3 of 5");
    repl.send("300 123 4567").wait_for("has no country code");
    repl.send(&format!("+{BOT}")).wait_for("the bot's own number");
    repl.send("+57 300 123-4567").wait_for("Step 4 of 5");
    repl.send("0034 600-111-222").wait_for("Step 5 of 5");
    repl.press(ENTER).wait_for("trusting is on");

    server.write(STRANGER, "From a stranger");
    let number = format!("{}@s.whatsapp.net", OWNER_OF_BOT.0);
    for _ in 0..2 {
        server.write_with(OWNER_OF_BOT, "From the phone", &[("sender_pn", &number), ("id", "3EB0SENTTWICE")]);
    }
    assert_eq!(server.sent.wait_for("answer").text, "🤖\n\n*First* answer.");
    assert_eq!(server.sent.all().len(), 1, "a prompt is not echoed, and a stranger hears nothing");
    repl.wait_idle("First answer.");
    assert_eq!(service.requests().len(), 1, "a message that came twice ran once");
    drop(repl);
    assert!(!world.stores(OWNER_OF_BOT.0) && !world.stores(BOT));

    bot.write(OWNER, &format!("/start {}", world.set_up_telegram(&bot.url)));
    let mut repl = wide_repl(&world, &service);
    repl.wait_for(&format!("trusting: online as +{BOT}"));
    bot.sent.wait_for("Paired.");
    assert_eq!(server.seen.texts().iter().filter(|seen| *seen == "QR offered").count(), 1);
    server.write_with(OWNER_OF_BOT, "Sent while it was off", &[("offline", "1"), ("t", "1700000000")]);
    server.sent.wait_for("Not run, as the bridge was off");
    server.write_with(Person("5550001", "444000"), "From an id with no number", &[]);
    server.write_with(OWNER_OF_BOT, "From an id alone", &[]);
    server.sent.wait_for("Second answer.");
    bot.sent.wait_for("Second answer.");
    assert_eq!(bot.sent.texts()[1..], ["👤 From an id alone", "🤖 Second answer."]);

    bot.write(OWNER, "From Telegram");
    server.sent.wait_for("👤 From Telegram");
    let number = server.sent.wait_for("touch approved").text.rsplit(' ').next().unwrap().to_owned();
    server.write(COLLEAGUE, &format!("/yes {number}"));
    assert_eq!(server.sent.wait_for("not yours to answer").to, COLLEAGUE.0);
    server.write(OWNER_OF_BOT, &format!("/yes {number}"));
    server.sent.wait_for("Third answer.");
    assert!(world.has("approved") && !bot.sent.texts().contains(&"👤 From Telegram".into()));
    let prompts = service.requests().pop().unwrap();
    assert!(
        !prompts.mentions("while it was off")
            && !prompts.mentions("no number")
            && !service.request(0).mentions("stranger")
    );

    server.sent.clear();
    repl.send("Is *.rs or *.md meant?").wait_idle("Fourth answer.");
    let [prompt, answer] =
        ["```\n👤 Is *.rs or *.md meant?\n```", "Fourth answer."].map(|words| server.sent.wait_for(words));
    assert!((answer.time - prompt.time).as_millis() >= 500);
    repl.send("/bridge trusting unlink --yes").wait_for("Deleted the keys and settings");
    server.seen.wait_for("device removed");
    world.cli("bridge trusting status").prints("not set up");
}

#[test]
fn a_photo_arrives_a_board_is_edited_and_a_message_with_no_ack_is_sent_again() {
    let (held, pace) = finish("done", "Built.").paced();
    let mut held = Some(held);
    let service =
        planner(Wire::Messages, plan(&[("backend", &[])]), move |request| match request.domain().is_empty() {
            true => say("A black square."),
            false => held.take().unwrap(),
        });
    let world = World::new();
    let server = Server::start();
    world.with_team(&service, &["backend"]);
    world.add_plugin(&MANIFEST.replace("name = \"whatsapp\"", "name = \"trusting\""), &trusting_our_root()).succeeded();
    let mut repl = wide_repl(&world, &service);
    repl.send(&format!("/bridge trusting setup --api-url {}", server.url)).wait_for("the number can be banned");
    server.scan(&scan(&repl.press(ENTER).wait_long_for("Waiting for the scan")));
    repl.wait_for("Step 3 of 5");
    repl.send(&format!("+{}", OWNER_OF_BOT.0)).wait_for("Step 4 of 5");
    repl.press(ENTER).wait_for("Step 5 of 5");
    repl.press(ENTER).wait_for("trusting is on");

    server.write(OWNER_OF_BOT, "/orchestrate t Build it --yes");
    server.sent.wait_for("📋");
    drop(pace);
    server.sent.wait_for("Edited: 📋");
    server.sent.wait_for("has cost");
    server.send_photo(OWNER_OF_BOT, "What is this?", &small_picture());
    server.sent.wait_for("A black square.");
    assert!(service.latest().mentions("What is this?") && service.latest().mentions("image/png"));

    server.withhold_next_ack();
    server.send_voice_note(OWNER_OF_BOT);
    server.sent.wait_for("no voice notes");
    server.sent.clear();
    server.sent.wait_for("no voice notes");
}

#[test]
fn the_bundled_bridge_rejects_a_certificate_that_whatsapp_did_not_sign() {
    let world = World::new();
    let server = Server::start();
    let mut repl = wide_repl(&world, &Service::claude([]));
    repl.send(&format!("/wa setup --api-url {}", server.url)).wait_for("Step 1 of 5");
    repl.press(ENTER).wait_long_for("certificate verification failed");
    server.seen.wait_for("handshake refused");
    assert!(!server.seen.texts().contains(&"QR offered".into()));
}
