//! The Read tool.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

#[test]
fn long_files_come_in_pages_that_say_how_to_go_on() {
    let world = World::new();
    world.file("long", (1..=2500).map(|n| format!("line {n}\n")).collect::<String>()).file("wide", "é".repeat(100_000));
    let range = |offset, limit| call("Read", json!({ "file_path": "long", "offset": offset, "limit": limit }));
    let [first, middle, past, far_past, wide] =
        world.calls([read("long"), range(7, 2), range(2501, 1), range(9000, 500), read("wide")]);
    first.says("2000\tline 2000\n[lines 1-2000 of 2500. Continue with offset 2001]");
    assert_eq!(middle.text, "7\tline 7\n8\tline 8\n[lines 7-8 of 2500. Continue with offset 9]");
    assert_eq!(past.text, "[The file has only 2500 lines. This is its end]\n2500\tline 2500\n");
    far_past.says("This is its end]\n2491\tline 2491\n");
    wide.says("190000 more bytes on this line");
}

#[test]
fn a_start_past_the_end_of_a_stored_output_gets_its_last_lines() {
    let past_the_end = call("Read", json!({ "file_path": "output:1", "offset": 500_000, "limit": 2 }));
    let [_, end] = World::new().calls([bash("seq 100000"), past_the_end]);
    end.says("This is its end]\n99999\t99999\n100000\t100000\n");
}

#[test]
fn what_cannot_be_read_says_what_to_do() {
    let world = World::new();
    world
        .file("src/deep/util.rs", "")
        .file("program", b"\x7fELF\0\0")
        .file("broken.png", b"\x89PNG\r\n\x1a\nnot really");
    let _pipe = world.fifo("pipe");
    let [missing, empty, folder, binary, pipe, broken] =
        world.calls(["/invented/util.rs", "src/deep/util.rs", "src", "program", "pipe", "broken.png"].map(read));
    missing.fails("Did you mean src/deep/util.rs?");
    empty.says("empty");
    folder.fails("Glob");
    binary.fails("is binary");
    pipe.fails("not a regular file");
    broken.fails("damaged");
}

#[test]
fn an_image_reaches_each_provider_and_a_large_one_is_shrunk() {
    let world = World::new();
    image::RgbImage::new(2400, 12).save(world.project.join("shot.png")).unwrap();
    for (wire, place) in [
        (Wire::Messages, "/messages/2/content/0/content/1/source/data"),
        (Wire::Responses, "/input/2/output/1/image_url"),
        (Wire::Ollama, "/messages/3/images/0"),
    ] {
        let service = Service::new(wire, [reply([read("shot.png")]), say("Done.")]);
        world.task(&service, &[]).succeeded();
        let body = service.request(1).body;
        let data = body.pointer(place).unwrap().as_str().unwrap().trim_start_matches("data:image/png;base64,");
        let sent = image::load_from_memory(&BASE64_STANDARD.decode(data).unwrap()).unwrap();
        assert_eq!((sent.width(), sent.height()), (2000, 10));
    }
}

#[test]
fn a_model_without_vision_is_told_so_and_sent_no_image() {
    let world = World::new();
    let service = Service::new(Wire::Ollama, [reply([read("shot.png")]), say("Done.")]);
    image::RgbImage::new(4, 4).save(world.project.join("shot.png")).unwrap();
    world.task(&service, &["--model", "blind"]).succeeded();
    service.results()[0].says("cannot see images");
    assert_eq!(service.request(1).body["messages"][3]["images"], Value::Null);
}

#[test]
fn old_images_give_way_before_a_request_grows_too_large() {
    let world = World::new();
    let service = Service::claude([reply((0..101).map(|_| read("shot.png"))), say("Done.")]);
    image::RgbImage::new(4, 4).save(world.project.join("shot.png")).unwrap();
    world.task(&service, &[]).succeeded();
    service.results()[0].says("to make room");
    assert_eq!(service.request(1).body.to_string().matches("image/png").count(), 100);
}
