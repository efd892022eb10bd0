//! Installed copies of the program, which `scripts/test-install` makes.

use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "needs release builds"]
fn each_installed_copy_is_small_and_does_a_task_in_an_empty_home() {
    let copies = std::env::var("CONTEXT_INSTALLED").unwrap();
    assert_eq!(copies.split_terminator(':').count(), 3);
    for binary in copies.split_terminator(':') {
        assert!(std::fs::metadata(binary).unwrap().len() < 60_000_000);
        let world = World::empty();
        let service =
            Service::claude([reply([write("a.txt", "42"), bash("cat a.txt; touch ~/escaped")]), say("Done.")]);
        let mut command = Command::new(binary);
        command
            .args(["-p", "Go"])
            .current_dir(&world.project)
            .env_clear()
            .env("HOME", &world.home)
            .env("PATH", "/usr/bin:/bin");
        assert_eq!(Running::start(command.envs(service.environment())).wait().succeeded().stdout, "Done.\n");
        assert!(service.results()[1].text.starts_with("42") && !world.has("../escaped"), "{binary}");
    }
}
