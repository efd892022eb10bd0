//! Everyday commands give the same output and status inside the sandbox as outside, or the model is told why not.

use crate::support::*;

const FILES: [(&str, &str); 14] = [
    ("../.gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n"),
    (".gitignore", ".env\nbuild/\n.venv/\nnode_modules/\ntarget/\n__pycache__/\n"),
    (".claude/settings.json", "{}"),
    ("sub/notes.txt", "one\ntwo\n"),
    ("Makefile", "build/hello: hello.c\n\tmkdir -p build\n\tcc -o $@ $<\ncheck: build/hello\n\tbuild/hello\n"),
    ("hello.c", "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n"),
    ("test_sum.py", "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(1 + 1, 2)\n"),
    ("package.json", r#"{"name": "demo", "version": "1.0.0", "scripts": {"greet": "node -p 6*7"}}"#),
    ("sum.test.js", "require('node:test')('adds', () => require('assert').equal(1 + 1, 2))"),
    ("Cargo.toml", "[package]\nname = 'demo'\nversion = '1.0.0'\nedition = '2024'\n"),
    ("src/main.rs", "fn main() {\n    println!(\"hello\");\n}\n\n#[test]\nfn passes() {}\n"),
    ("Hello.java", "class Hello { public static void main(String[] a) { System.out.println(\"hello\"); } }"),
    ("go/go.mod", "module demo\n\ngo 1.21\n"),
    ("go/main.go", "package main\n\nfunc main() { println(\"hello\") }\n"),
];

const QUICK: [&str; 66] = [
    "git status --short --branch",
    "git log --format='%an %s'",
    "git switch -c topic",
    "echo three >> sub/notes.txt; git diff",
    "git stash -q && git stash list --format=%gd && git stash pop -q",
    "git add -A && git commit -qm second && git show --stat --format=%s",
    "git commit -q --amend -m better && git log -1 --format=%s",
    "git mv sub/notes.txt sub/list.txt && git commit -qm moved && git ls-files sub",
    "git switch -q main && git merge -q --no-ff -m merged topic && ls sub",
    "git tag -a v1 -m one && git describe",
    "git revert --no-edit topic > /dev/null && ls sub",
    "git cherry-pick topic > /dev/null && ls sub",
    "git switch -q topic && git rebase -q main && git switch -q main",
    "git blame -s sub/list.txt | cut -c10-",
    "git grep -n two",
    "git clone -q --bare . build/origin.git && git remote add origin build/origin.git && git remote",
    "git push -q -u origin main && git config branch.main.remote",
    "git pull -q --rebase && git status --short --branch",
    "git branch -m topic feature && git branch",
    "git worktree add -q build/tree feature && ls build/tree/sub",
    "git worktree remove build/tree && git worktree list | wc -l",
    "git -c protocol.file.allow=always submodule add -q \"$PWD/build/origin.git\" lib && git commit -qm lib && ls lib/sub",
    "git submodule update --init && git -C lib status --short",
    "git sparse-checkout set sub && git sparse-checkout disable && git status --short",
    "git bisect start HEAD v1 > /dev/null && git bisect reset 2>&1 | tail -1",
    "git gc -q && git fsck --no-dangling",
    "git archive HEAD | tar t | sort",
    "git check-ignore .env build",
    "git config user.name Other && git var GIT_AUTHOR_IDENT | cut -d' ' -f1",
    "git config core.hooksPath hooks",
    "git config --global color.ui never",
    "make -s check",
    "make -n build/hello",
    "cc -fsyntax-only hello.c && echo fine",
    "python3 -m unittest 2>&1 | tail -1",
    "python3 -m venv --without-pip .venv && .venv/bin/python -c 'import sys; print(sys.prefix != sys.base_prefix)'",
    "python3 -m compileall -q test_sum.py && ls __pycache__ | wc -l",
    "python3 -c 'import tempfile; f = tempfile.TemporaryFile(); print(f.write(b\"abc\"))'",
    "python3 -c 'import sqlite3; print(sqlite3.connect(\"build/a.db\").execute(\"pragma journal_mode=wal\").fetchone())'",
    "python3 -c 'import multiprocessing as m; print(m.get_context(\"fork\").Pool(2).map(abs, [-1, -2]))'",
    "python3 -c 'import asyncio; print(asyncio.run(asyncio.sleep(0, 5)))'",
    "python3 -c 'import pty; pty.spawn([\"echo\", \"hi\"])'",
    "python3 -c 'import socket; s = socket.create_server((\"localhost\", 0)); socket.create_connection(s.getsockname())'",
    "python3 -c 'import getpass, ssl; ssl.create_default_context(); print(getpass.getuser())'",
    "python3 -c 'import no_such_module'",
    "node -p '6 * 7'",
    "node --test --test-reporter=tap | grep -c '^ok'",
    "node -e 'const s = http.createServer((_, r) => r.end(\"hi\")).listen(0, async () => { \
     console.log(await (await fetch(`http://localhost:${s.address().port}`)).text()); process.exit() })'",
    "node -p 'child_process.execSync(\"echo hi\").toString() + os.cpus().length + (\"lo\" in os.networkInterfaces())'",
    "npm run -s greet",
    "npm install --offline --no-audit --no-fund --silent && ls package-lock.json",
    "npm pack --silent --pack-destination build",
    "tar czf build/a.tgz sub && tar tzf build/a.tgz",
    "cp -r sub copy && diff -r sub copy && echo same",
    "find sub -type f | sort | xargs wc -l",
    "sed -i s/one/uno/ sub/list.txt && awk '{ print NR, $0 }' sub/list.txt",
    "ln -s list.txt sub/link && ln sub/list.txt sub/hard && stat -Lc '%h %a' sub/link",
    "f=$(mktemp) && echo a > $f && mv $f build/moved && cat build/moved",
    "diff <(echo a) <(echo b)",
    "mkfifo build/pipe && (echo through > build/pipe &) && cat build/pipe",
    "timeout 0.01 sleep 5",
    "sleep 50 & kill $!; wait $! 2>/dev/null",
    "flock build/lock echo locked; ps -o comm= -p $$",
    "id -un; nproc; uname -s; getent hosts localhost | wc -l; date -ud @0 +%F",
    "head -c 8 /dev/urandom | wc -c; echo out > /dev/stdout",
    "mkdir ~/new-project && echo made",
];

const SLOW: [&str; 13] = [
    "cargo build -q && target/debug/demo",
    "cargo test -q 2>&1 | grep -c '1 passed'",
    "cargo fmt --check && cargo clippy -q",
    "rustc -o build/main src/main.rs && build/main",
    "java Hello.java",
    "javac -d build Hello.java && jar cfe build/a.jar Hello -C build Hello.class && java -jar build/a.jar",
    "mvn -q -v | wc -l",
    "cd go && go run .",
    "go vet && gofmt -l . && go build -o ../build/go && cd ..",
    "uv venv -q build/uv && build/uv/bin/python -c 'print(1)'",
    "pnpm --silent run greet",
    "echo '<p id=a></p><script>a.textContent = 6 * 7</script>' > build/a.html && \
     chromium --headless --no-sandbox --dump-dom build/a.html 2>/dev/null | grep -c '>42<'",
    "chromium --headless --no-sandbox --screenshot=build/a.png build/a.html >/dev/null 2>&1; head -c 4 build/a.png | tail -c 3",
];

/// Runs the commands in turn in a new project, and gives what the model is told of each.
fn results_in(world: &World, commands: &[&str], mode: &str) -> Vec<ToolResult> {
    for (path, content) in FILES {
        world.file(path, content);
    }
    world.sh("git init -q; git add .; git commit -qm first; mkdir build; echo KEY=private-words > .env");
    let service = Service::claude(commands.iter().map(|command| reply([bash(command)])).chain([say("Done.")]));
    let mut command = world.command(&service, &["-p", "Go", "--permission-mode", mode, "--allowedTools", "Read(.env)"]);
    if let Some(toolchains) = std::env::home_dir().map(|home| home.join(".rustup")) {
        command.env("RUSTUP_HOME", std::env::var_os("RUSTUP_HOME").unwrap_or(toolchains.into()));
    }
    if mode == "bypass" {
        // Outside the sandbox, a tool's look for updates must not leave this machine either.
        let nowhere = format!("http://{}", listen(|_| Ok(())));
        command.env("https_proxy", &nowhere).env("http_proxy", nowhere).env("no_proxy", "localhost");
    }
    Running::start(&mut command).wait_up_to(10 * PATIENCE).succeeded();
    let mut results = service.results();
    for result in &mut results {
        result.text = result.text.replace(world.home.to_str().unwrap(), "~");
    }
    results
}

/// `hindered` are the words of the only commands that may differ.
fn compare(commands: &[&str], worlds: impl Iterator<Item = (World, World)>, hindered: &[&str]) {
    for (outer, inner) in worlds {
        let outside = results_in(&outer, commands, "bypass");
        let inside = results_in(&inner, commands, "default");
        assert_eq!(inside.len(), commands.len());
        let mut faults = Vec::new();
        for (command, (outside, inside)) in commands.iter().zip(outside.iter().zip(&inside)) {
            let is_right = if hindered.iter().any(|words| command.contains(words)) {
                inside.text.contains("outside_sandbox") || inside.text.contains("asks the user")
            } else if command.contains("chromium") {
                // It looks for updates as it starts, and the model is told that those hosts were refused.
                inside.text.lines().next() == Some(&outside.text) && !outside.is_error
            } else {
                (outside.is_error, &outside.text) == (inside.is_error, &inside.text)
                    && !inside.text.contains("not found")
            };
            if !is_right {
                faults.push(format!("{command}\noutside: {outside:?}\ninside: {inside:?}"));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    }
}

#[test]
fn git_make_python_node_and_the_shell() {
    compare(&QUICK, World::of_each_kind().zip(World::of_each_kind()), &["hooksPath", "--global", "~/new-project"]);
}

#[test]
#[ignore = "needs Java, Maven, Go, uv, pnpm and Chromium"]
fn rust_java_go_and_a_browser() {
    compare(&SLOW, [(World::new(), World::new())].into_iter(), &[]);
}
