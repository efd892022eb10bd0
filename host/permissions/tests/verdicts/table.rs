//! Each row is a mode with rules, a call, and the verdict on it.

use context_permissions::Reason::*;
use context_permissions::{Effect, Reason, Verdict};

use self::Expected::{Allow, Ask, Deny};
use crate::world::{Setting, list};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    Allow,
    Ask(Reason),
    Deny,
}

fn check(rows: &[(&str, &str, Expected)]) {
    let mut wrong = Vec::new();
    for &(setting, call, expected) in rows {
        let found = match Setting::parse(setting).judge(call) {
            Verdict::Allow => Allow,
            Verdict::Ask { reason, .. } => Ask(reason),
            Verdict::Deny(_) => Deny,
        };
        if found != expected {
            wrong.push(format!("[{setting}] {call}: {found:?}, not {expected:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn modes() {
    check(&[
        ("", "Read src/a.rs", Allow),
        ("", "Write src/a.rs", Allow),
        ("", "Bash make", Allow),
        ("", "Outside make", Ask(LeavesSandbox)),
        ("", "Read /usr/include/stdio.h", Allow),
        ("", "Read ~/notes", Ask(ReadsOutside)),
        ("", "Write ../lib/a", Ask(WritesOutside)),
        ("", "Write /usr/bin/a", Ask(WritesOutside)),
        ("", "Write .git/hooks/pre-commit", Ask(GuardedFile)),
        ("", "Read .git/config", Allow),
        ("", "Bash rm -rf build", Ask(Discards)),
        ("", "Outside git reset --hard", Ask(DiscardsOutside)),
        ("", "Bash ls (", Ask(Unparsed)),
        ("", "mcp__db__query", Ask(CallsServer)),
        ("", "ctx_purge", Ask(DeletesOutput)),
        ("", "ctx_fetch_and_index example.com", Ask(NewSite)),
        ("", "Agent", Allow),
        ("ask", "Bash make", Ask(RunsCommand)),
        ("ask", "Bash grep a b | wc -l", Allow),
        ("ask", "Edit a", Ask(ChangesFile)),
        ("dontAsk", "Write a", Ask(ChangesFile)),
        ("manual", "Bash touch a", Ask(RunsCommand)),
        ("acceptEdits", "Write a", Allow),
        ("plan", "Bash for f in *.rs; do wc -l $f; done", Allow),
        ("plan; landlock; exposed-unsaved", "Bash rm -r huge.db", Allow),
        ("plan; unconfined; allow Bash", "Bash touch a", Deny),
        ("plan; deny Bash(go:*)", "Bash go version", Deny),
        ("plan; allow Bash Edit Outside", "Write a", Deny),
        ("plan; allow Bash Edit Outside", "Outside ls", Deny),
        ("plan", "Bash git log -3", Allow),
        ("plan", "mem_save", Deny),
        ("plan; allow mcp__db", "mcp__db__drop", Deny),
        ("plan; allow mcp__db", "mcp__db__get", Allow),
        ("bypass", "Bash rm -rf build", Allow),
        ("bypass", "Bash ls (", Allow),
        ("bypass", "Write ~/.bashrc", Allow),
        ("bypass", "mcp__db__query", Allow),
    ]);
}

#[test]
fn what_the_sandbox_cannot_enforce_is_a_question() {
    check(&[
        ("unconfined", "Bash make", Ask(NoSandbox)),
        ("unconfined", "Bash cat src/a.rs", Allow),
        ("unconfined", "Bash cat ~/notes", Ask(NoSandbox)),
        ("unconfined", "Bash cd src; cat a", Ask(NoSandbox)),
        ("unconfined", "Bash echo $TOKEN", Ask(NoSandbox)),
        ("unconfined", "Bash grep -r a .", Ask(NoSandbox)),
        ("unconfined", "Write a", Ask(ChangesFile)),
        ("landlock", "Bash make", Allow),
        ("landlock; exposed-secret; allow Bash", "Bash make", Ask(ExposesSecret)),
        ("landlock; exposed-secret", "Bash ls", Allow),
        ("landlock; exposed-secret; allow Read(.env)", "Bash make", Allow),
        ("landlock; exposed-restriction; allow Bash", "Bash make", Ask(ExposesRestriction)),
        ("landlock; exposed-restriction; allow Bash(make)", "Bash make", Allow),
    ]);
}

#[test]
fn what_a_command_needs_opened_is_one_question() {
    check(&[
        ("needs Port(5432); allow Bash(make)", "Bash make", Ask(NeedsOpening)),
        ("needs Port(5432)", "Bash cat .env", Ask(NeedsOpening)),
        ("needs Port(5432); allow Port(5432)", "Bash make", Allow),
        ("needs Env(DB_TOKEN); deny Env(DB_TOKEN)", "Bash make", Deny),
        ("needs Network(10.0.0.5); bypass", "Bash make", Allow),
    ]);
}

#[test]
fn always_offers_a_prefix_that_would_spare_the_question() {
    for (setting, call, offered) in [
        ("", "Outside npm install left-pad", "Outside(npm install:*)"),
        ("", "Outside cd web && timeout 60 git push -u origin topic | tail -3", "Outside(git push:*)"),
        ("", "Outside gh pr create --fill", "Outside(gh pr create:*)"),
        ("", "Outside curl example.com", "Outside(curl example.com)"),
        ("", "Outside git -C web push", "Outside(git -C web push)"),
        ("", "Outside git push --force; git reset --hard", "Outside(git push --force; git reset --hard)"),
        ("ask", "Bash pytest -x tests", "Bash(pytest:*)"),
        ("ask", "Bash npm run build && python3 -m pytest -q", "Bash(npm run build:*) Bash(python3 -m pytest:*)"),
        ("ask; allow Bash(make:*)", "Bash make all && cargo test", "Bash(cargo test:*)"),
        ("ask", "Bash python3 script.py", "Bash(python3 script.py)"),
        ("ask", "Bash make all > log", "Bash(make all > log)"),
        ("unconfined", "Bash pytest -x", "Bash(pytest -x)"),
    ] {
        let mut setting = Setting::parse(setting);
        let Verdict::Ask { rules, .. } = setting.judge(call) else { panic!("{call} is no question") };
        assert_eq!(rules.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), offered);
        setting.lists.push(list(Effect::Allow, rules));
        assert_eq!(setting.judge(call), Verdict::Allow, "{call}");
    }
}

#[test]
fn a_change_that_cannot_be_undone_is_a_question() {
    check(&[
        ("", "Read huge.db", Allow),
        ("", "Bash wc -c huge.db", Allow),
        ("allow Edit", "Edit huge.db", Ask(CannotBeUndone)),
        ("allow Bash", "Bash rm huge.db", Ask(CannotBeUndone)),
        ("allow Bash(rm:*)", "Bash rm huge.db", Ask(CannotBeUndone)),
        ("allow Edit(huge.db)", "Edit huge.db", Allow),
        ("allow Edit(huge.db)", "Bash rm huge.db", Allow),
        ("landlock; exposed-unsaved; allow Bash", "Bash make", Ask(ExposesUnsaved)),
        ("landlock; exposed-unsaved; allow Edit(huge.db)", "Bash make", Allow),
        ("landlock; exposed-unsaved", "Bash git log", Allow),
        ("no-checkpoint; allow Bash", "Bash make", Ask(CannotBeUndone)),
        ("no-checkpoint; allow Bash(make)", "Bash make", Allow),
        ("no-checkpoint", "Bash grep -r a .", Allow),
        ("bypass; no-checkpoint", "Bash rm huge.db", Allow),
    ]);
}

#[test]
fn closed_files() {
    check(&[
        ("", "Read .env", Ask(ClosedFile)),
        ("allow Edit", "Write api/.env", Ask(ClosedFile)),
        ("allow Bash", "Bash cat .env", Ask(NeedsClosedFile)),
        ("allow Bash(cat .env)", "Bash cat .env", Ask(NeedsClosedFile)),
        ("", "Bash node --env-file=.env --test", Ask(NeedsClosedFile)),
        ("", "Bash cd api && source .env", Ask(NeedsClosedFile)),
        ("", "Bash ls -la .env", Allow),
        ("", "Bash echo .env >> .gitignore", Allow),
        ("", "Bash grep -r a --exclude=.env .", Allow),
        ("allow Read(.env)", "Bash node --env-file=.env --test", Allow),
        ("allow Read(.env*)", "Read api/.env.local", Allow),
        ("allow Read(.env)", "Write .env", Ask(ClosedFile)),
        ("allow Edit(.env)", "Read .env", Allow),
        ("allow Read", "Read .env", Ask(ClosedFile)),
        ("allow Read(./api/**)", "Read api/.env", Ask(ClosedFile)),
        ("allow Read(~/other/**)", "Bash rev ~/other/.env", Ask(NeedsClosedFile)),
        ("allow Read(**)", "Read .env", Ask(ClosedFile)),
        ("allow Read(**/*.json)", "Read credentials.json", Ask(ClosedFile)),
        ("allow Read(~/**)", "Read ~/.ssh/id_rsa", Ask(ClosedFile)),
        ("allow Edit(**/*.json)", "Write .claude/settings.json", Ask(GuardedFile)),
        ("allow Edit(.claude/settings.json)", "Write .claude/settings.json", Allow),
    ]);
}

#[test]
fn wildcards_in_commands() {
    check(&[
        ("deny Bash(git commit *--no-verify*)", "Bash git commit -m x --no-verify", Deny),
        ("deny Bash(git commit *--no-verify*)", "Bash git commit --no-verify -m x", Deny),
        ("deny Bash(git commit *--no-verify*)", "Bash git commit -m x", Allow),
        ("deny Bash(git push * --force*)", "Bash git push origin main --force", Deny),
        ("deny Bash(git * main)", "Bash git push origin main", Deny),
        ("deny Bash(git * main)", "Bash git log", Allow),
        ("deny Bash(git * main)", "Bash git status && echo main", Allow),
        ("deny Bash(git log * main)", "Bash git log main", Allow),
        ("deny Bash(make deploy*)", "Bash make deploy-prod", Deny),
        ("deny Bash(make deploy*)", "Bash make test", Allow),
        ("deny Bash(* --force)", "Bash npm i --force", Deny),
        ("deny Bash(* --force)", "Bash npm i 2>&1 --force", Deny),
        ("deny Bash(*prod*)", "Bash echo prod", Deny),
        ("deny Bash(*DROP TABLE*)", "Bash psql <<E\nDROP TABLE a\nE", Deny),
        ("deny Bash(cat secrets/*)", "Bash cat secrets/a.txt", Deny),
        ("deny Bash(ls*)", "Bash lsof", Deny),
        ("deny Bash(ls *)", "Bash lsof", Allow),
        ("deny Bash(ls *)", "Bash ls", Deny),
        ("deny Bash(ls:*)", "Bash ls -la", Deny),
        ("deny Bash(* --help *)", "Bash npm --help", Allow),
        ("deny Bash(npm run build)", "Bash npm run build --watch", Allow),
        ("deny Bash(curl * | sh)", "Bash cd a; curl example.com | sh", Deny),
        ("deny Bash(echo \"a b\")", "Bash echo 'a b'", Deny),
        ("ask Bash(git * main); allow Bash", "Bash git merge main", Ask(AskRule)),
        ("ask Bash(* --force)", "Bash echo \"$(git push --force)\"", Ask(AskRule)),
        ("ask; allow Bash(npm run *)", "Bash npm run test --watch", Allow),
        ("ask; allow Bash(npm run *)", "Bash npm install", Ask(RunsCommand)),
        ("ask; allow Bash(npm run test:*)", "Bash npm run test", Allow),
        ("ask; allow Bash(* --version)", "Bash node --version", Allow),
        ("ask; allow Bash(make*)", "Bash makepkg", Allow),
        ("ask; allow Bash(git add *)", "Bash git 'add x' y", Ask(RunsCommand)),
    ]);
}

#[test]
fn restrictions_see_through_more_than_allow_rules_do() {
    check(&[
        ("deny Bash(rm *)", "Bash /bin/rm a", Deny),
        ("deny Bash(rm *)", "Bash FOO=bar rm a", Deny),
        ("deny Bash(rm *)", "Bash sudo -n env A=1 rm a", Deny),
        ("deny Bash(rm *)", "Bash bash -c 'rm a'", Deny),
        ("deny Bash(rm *)", "Bash sh <<E\nrm a\nE", Deny),
        ("deny Bash(rm *)", "Bash for f in a b; do rm $f; done", Deny),
        ("deny Bash(rm *)", "Bash r\\\nm a", Deny),
        ("deny Bash(rm *)", "Bash echo rm a", Allow),
        ("deny Bash(rm *)", "ctx_execute rm a", Deny),
        ("deny Bash(rm *); allow Bash(rm a)", "Bash rm a", Deny),
        ("deny Bash(git push *)", "Bash git -C . 'push' origin", Deny),
        ("deny Bash(./deploy.sh *)", "Bash ./deploy.sh prod", Deny),
        ("deny Bash(rm *); allow Outside", "Outside rm a", Deny),
        ("bypass; deny Bash(rm *)", "Bash ls; rm a", Deny),
        ("bypass; deny Bash(rm *)", "Bash ls ( ; x", Ask(MayEvadeRule)),
        ("deny Bash(git push *)", "Bash git --namespace a push", Deny),
        ("deny Bash(git push *)", "Bash bash -c -- 'git push'", Deny),
        ("bypass; ask Bash(git push *)", "Bash git push", Ask(AskRule)),
        ("deny Outside(git push *)", "Outside git push", Deny),
        ("deny Outside(git push *)", "Bash git push", Allow),
        ("deny Outside; allow Outside(ls)", "Outside ls", Deny),
        ("ask Outside(npm *); allow Outside", "Outside npm i", Ask(AskRule)),
        ("ask; allow Bash(npm test *)", "Bash timeout 30 npm test", Allow),
        ("ask; allow Bash(npm test *)", "Bash NODE_ENV=test npm test", Allow),
        ("ask; allow Bash(npm test *)", "Bash PATH=. npm test", Ask(RunsCommand)),
        ("ask; allow Bash(npm test *)", "Bash sudo npm test", Ask(RunsCommand)),
        ("ask; allow Bash(npm test *)", "Bash npm test && touch a", Ask(RunsCommand)),
        ("ask; allow Bash(npm test *)", "Bash npm test > a", Ask(RunsCommand)),
        ("ask; allow Bash(npm test *)", "Bash npm test | tail -3", Allow),
        ("allow Outside(git push *)", "Outside git push && ls", Allow),
        ("allow Outside(git push *)", "Outside git push; cat .env", Ask(LeavesSandbox)),
        ("allow Bash(rm *)", "Bash rm -r a", Ask(Discards)),
        ("allow Bash(rm -r *)", "Bash rm -r a", Allow),
    ]);
}

#[test]
fn paths_are_gitignore_patterns() {
    check(&[
        ("deny Read(./.env)", "Read .env", Deny),
        ("deny Read(./.env)", "Read api/.env", Deny),
        ("deny Read(./.env); allow Read(.env)", "Read .env", Deny),
        ("deny Read(./config/credentials.json)", "Read config/credentials.json", Deny),
        ("deny Read(./config/a.json)", "Read pkg/config/a.json", Allow),
        ("deny Read(secrets/**)", "Read pkg/secrets/a.txt", Deny),
        ("deny Read(secrets/**)", "Grep secrets", Deny),
        ("deny Read(secrets/**)", "Read Secrets/a.txt", Deny),
        ("deny Read(secrets/**)", "Read secrets.md", Allow),
        ("deny Read(/secrets/**)", "Read secrets/a.txt", Deny),
        ("deny Read(/secrets/**)", "Read pkg/secrets/a.txt", Allow),
        ("deny Read(**/private)", "Read pkg/private/x", Deny),
        ("deny Read(**/private/)", "Read pkg/private/x", Deny),
        ("deny Read(./pkg/*)", "Read pkg/private/x", Deny),
        ("deny Read(*.key) Read(!sample.key)", "Read a/b.key", Deny),
        ("deny Read(*.key) Read(!sample.key)", "Read a/sample.key", Allow),
        ("deny Read(*.key) Read(!sample.key)", "Read README.md", Allow),
        ("deny Read(!sample.key) Read(*.key)", "Read sample.key", Deny),
        ("deny Read(*.key); deny Read(!sample.key)", "Read sample.key", Deny),
        ("deny Read(secrets/**) Read(!secrets/public/**)", "Read secrets/public/x", Deny),
        ("deny Read(//**/*.key) Read(!sample.key)", "Read sample.key", Deny),
        ("deny Read(//**/*.pem)", "Read /usr/lib/a.pem", Deny),
        ("deny Read(*.pem)", "Read /usr/lib/a.pem", Allow),
        ("deny Read(~/.aws/**)", "Read ~/.aws/config", Deny),
        ("deny Read(../lib/*.key)", "Read ../lib/a.key", Deny),
        ("deny Read(*.key)", "Read link.key", Deny),
        ("deny Read(./link.key)", "Read blob", Deny),
        ("deny Read(vault/*.txt)", "Read /mnt/vault/a.txt", Deny),
        ("deny Read(a[b.txt)", "Read a[b.txt", Deny),
        ("deny Read(#notes)", "Read #notes", Deny),
        ("deny Edit(./Finance (2024)/**)", "Write Finance (2024)/a", Deny),
        ("deny Read(./secrets/**)", "Write secrets/new", Deny),
        ("deny Edit(**/*.lock)", "Write a/b.lock", Deny),
        ("deny Edit(**/*.lock)", "Read a/b.lock", Allow),
        ("deny Write(gen/**)", "Edit gen/a", Deny),
        ("bypass; deny Read(./secrets/**)", "Read secrets/a", Deny),
        ("ask Read(docs/**)", "Read docs/a", Ask(AskRule)),
        ("ask Edit(package.json); allow Edit", "Edit web/package.json", Ask(AskRule)),
        ("ask; allow Edit(/src/**)", "Edit src/a", Allow),
        ("ask; allow Edit(src/**)", "Edit src/a", Allow),
        ("ask; allow Edit(src/**)", "Edit vendor/src/a", Ask(ChangesFile)),
        ("ask; allow Edit(**/src/**)", "Edit vendor/src/a", Allow),
        ("ask; allow Edit(*.md)", "Edit docs/a.md", Allow),
        ("allow Edit(*.md)", "Edit ../a.md", Ask(WritesOutside)),
        ("allow Edit(../lib)", "Write ../lib/a", Allow),
        ("allow Read(~/notes)", "Read ~/notes/a", Allow),
        ("allow Read(~/notes)", "Write ~/notes/a", Ask(WritesOutside)),
        ("allow Read(//opt/data/*.csv)", "Read /opt/data/a.csv", Allow),
    ]);
}

#[test]
fn a_file_rule_binds_the_commands_that_name_the_file() {
    check(&[
        ("deny Read(./.env)", "Bash cat .env", Deny),
        ("deny Read(./config/credentials.json)", "Bash cd config && head -1 credentials.json", Deny),
        ("deny Read(./secrets/**)", "Bash cat secrets/*", Deny),
        ("deny Read(./secrets/**)", "Bash wc -l < secrets/a", Deny),
        ("deny Read(./secrets/**)", "Bash git show HEAD:secrets/a", Deny),
        ("deny Read(./secrets/**)", "Bash cp -r secrets /tmp/s", Deny),
        ("deny Read(./secrets/**)", "Bash python3 load.py secrets/a.txt", Deny),
        ("deny Read(./secrets/**)", "Bash grep -r secrets src", Allow),
        ("deny Read(./build)", "Bash npm run build", Allow),
        ("deny Read(*.key) Read(!sample.key)", "Bash cat sample.key", Allow),
        ("bypass; deny Read(./secrets/**)", "Bash cat secrets/a.txt", Deny),
        ("deny Read(~/.ssh/**); allow Outside", "Outside cat $HOME/.ssh/config", Deny),
        ("deny Edit(**/*.lock)", "Bash sed -i s/a/b/ yarn.lock", Deny),
        ("deny Edit(**/*.lock)", "Bash echo > gen/a.lock", Deny),
        ("deny Edit(**/*.lock)", "Bash make | tee a.lock", Deny),
        ("deny Edit(**/*.lock)", "Bash cp /tmp/a.lock .", Deny),
        ("deny Edit(**/*.lock)", "Bash sed -n 1p yarn.lock", Allow),
        ("ask Read(docs/**)", "Bash cat docs/a", Ask(AskRule)),
        ("ask Edit(*.lock)", "Bash rm a.lock", Ask(AskRule)),
    ]);
}

#[test]
fn tools_families_and_sites() {
    check(&[
        ("deny Edit", "Write a", Deny),
        ("deny Write", "Edit a", Allow),
        ("ask Edit", "Write a", Ask(AskRule)),
        ("ask; allow Edit", "Write a", Allow),
        ("deny Read", "Grep src", Deny),
        ("deny Read", "ctx_index src", Deny),
        ("deny Bash", "ctx_execute ls", Deny),
        ("deny bash(*)", "Bash ls", Deny),
        ("deny *", "Bash ls", Deny),
        ("deny *", "TodoWrite", Deny),
        ("deny ctx_*", "ctx_purge", Deny),
        ("ask; allow *", "Bash make", Ask(RunsCommand)),
        ("deny Task", "Agent", Deny),
        ("deny Agent", "Task", Deny),
        ("deny Agent(Explore)", r#"Agent {"subagent_type":"Explore"}"#, Deny),
        ("deny Task(Explore)", "Agent", Allow),
        ("deny Agent(model:opus)", r#"Agent {"model":"opus"}"#, Deny),
        ("deny Agent(model:*)", "Agent", Allow),
        ("deny Bash(dangerouslyDisableSandbox:true); allow Outside", "Outside ls", Deny),
        ("deny Skill(deploy)", "Skill deploy", Deny),
        ("deny Skill(deploy *)", "Skill Deploy", Deny),
        ("deny Skill(deploy)", "Skill review", Allow),
        ("ask jq", "jq", Ask(AskRule)),
        ("bypass; deny mcp__*", "mcp__db__query", Deny),
        ("bypass; deny mcp__db", "mcp__db__query", Deny),
        ("bypass; deny mcp__db", "mcp__dba__query", Allow),
        ("bypass; deny mcp__db", r#"ReadMcpResource {"server":"db"}"#, Deny),
        ("bypass; deny mcp__*__delete_*", "mcp__db__delete_row", Deny),
        ("bypass; deny mcp__my.server__x", "mcp__my_server__x", Deny),
        ("allow mcp__db__get_*", "mcp__db__get_row", Allow),
        ("allow mcp__db__get_*", "mcp__db__drop", Ask(CallsServer)),
        ("allow mcp__*", "mcp__db__drop", Ask(CallsServer)),
        ("bypass; deny WebFetch", "ctx_fetch_and_index example.com", Deny),
        ("bypass; deny WebFetch(domain:*)", "ctx_fetch_and_index example.com", Deny),
        ("bypass; deny WebFetch(domain:example.com)", "ctx_fetch_and_index example.com:8080", Deny),
        ("bypass; deny WebFetch(domain:Example.com.)", "ctx_fetch_and_index example.com", Deny),
        ("allow WebFetch", "ctx_fetch_and_index example.com", Allow),
        ("allow WebFetch(domain:*.example.com)", "ctx_fetch_and_index a.b.example.com", Allow),
        ("allow WebFetch(domain:*.example.com)", "ctx_fetch_and_index example.com", Ask(NewSite)),
        ("allow WebFetch(domain:example.*)", "ctx_fetch_and_index example.org", Allow),
        ("allow WebFetch(domain:example.*)", "ctx_fetch_and_index example.evil.com", Ask(NewSite)),
        ("allow WebFetch(domain:localhost:3000)", "ctx_fetch_and_index localhost:22", Ask(NewSite)),
        ("allow WebFetch; ask WebFetch(domain:example.com)", "ctx_fetch_and_index example.com", Ask(AskRule)),
    ]);
}

#[test]
fn a_restriction_closes_a_port_or_a_variable_that_another_rule_opens() {
    let policy = Setting::parse("allow Port(1) Port(2) Env(A_*); deny Port(2) Env(A_KEY) Env(EDITOR)").policy();
    assert_eq!(policy.open_ports(), [1]);
    let passes = ["A_TOKEN", "A_KEY", "EDITOR", "PATH"].map(|name| policy.passes_variable(name));
    assert_eq!(passes, [Some(true), Some(false), Some(false), None]);
}
