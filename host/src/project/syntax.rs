//! The parsers that we ship, and whether a change has broken a file's syntax.

use std::path::Path;

use tree_sitter::{Language, Parser, Tree};

use crate::conversation::text::line_at;

/// Larger files are generated, and slow to parse.
const MAX_BYTES: usize = 2 << 20;

pub struct SyntaxError {
    /// The first line is number 1.
    pub line: usize,
    /// What the parser says of it, if anything.
    pub detail: Option<String>,
}

fn language(path: &Path) -> Option<Language> {
    Some(match path.extension()?.to_str()? {
        "rs" => tree_sitter_rust::LANGUAGE.into(),
        "py" | "pyi" => tree_sitter_python::LANGUAGE.into(),
        "js" | "jsx" | "mjs" | "cjs" => tree_sitter_javascript::LANGUAGE.into(),
        "ts" | "mts" | "cts" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        "tsx" => tree_sitter_typescript::LANGUAGE_TSX.into(),
        "go" => tree_sitter_go::LANGUAGE.into(),
        "java" => tree_sitter_java::LANGUAGE.into(),
        "c" | "h" => tree_sitter_c::LANGUAGE.into(),
        _ => return None,
    })
}

pub fn is_source(path: &Path) -> bool {
    language(path).is_some()
}

/// `None` for a language that we do not know, or a very large file.
pub fn parse(path: &Path, text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&language(path).filter(|_| text.len() <= MAX_BYTES)?).ok()?;
    parser.parse(text, None)
}

/// An error that the new text has and the old one had not. `before` gives the old text, which is seldom needed, or
/// `None` for a new file.
pub fn new_error(path: &Path, after: &str, before: impl FnOnce() -> Option<String>) -> Option<SyntaxError> {
    let mut errors = errors_in(path, after);
    if errors.is_empty() {
        return None;
    }
    let ending = path.extension()?.to_str()?;
    let Some(before) = before() else {
        // With no earlier text to go by, a header may be C++, macros may hide C's syntax, and JSON may allow comments.
        let is_dialect = matches!(ending, "c" | "h") || ending == "json" && is_json_with_comments(after);
        return errors.into_iter().next().filter(|_| !is_dialect);
    };
    // A grammar may not know all of its language, so only a rise in the count is news.
    if errors.len() <= errors_in(path, &before).len() {
        return None;
    }
    let first_change = before.lines().zip(after.lines()).take_while(|(old, new)| old == new).count() + 1;
    errors.sort_by_key(|error| error.line.abs_diff(first_change));
    errors.into_iter().next()
}

fn is_json_with_comments(text: &str) -> bool {
    (text.contains("// ") || text.contains("/* ")) && jsonc_parser::parse_to_value(text, &Default::default()).is_ok()
}

fn errors_in(path: &Path, text: &str) -> Vec<SyntaxError> {
    match path.extension().and_then(|ending| ending.to_str()) {
        _ if text.len() > MAX_BYTES || text.trim().is_empty() => Vec::new(),
        Some("json" | "ipynb") => {
            let error = serde_json::from_str::<serde::de::IgnoredAny>(text).err();
            error.map(|error| SyntaxError { line: error.line(), detail: Some(error.to_string()) }).into_iter().collect()
        }
        Some("toml") => {
            let error = text.parse::<toml::Table>().err().map(|error| SyntaxError {
                line: line_at(text, error.span().unwrap_or_default().start),
                detail: Some(error.message().into()),
            });
            error.into_iter().collect()
        }
        _ => parse(path, text).as_ref().map(errors_in_tree).unwrap_or_default(),
    }
}

/// An error may lie within another, which can span the whole file. The inner one comes first.
fn errors_in_tree(tree: &Tree) -> Vec<SyntaxError> {
    let mut errors = Vec::new();
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        let siblings = pending.len();
        pending.extend(node.children(&mut node.walk()).filter(|child| child.has_error()));
        if node.is_error() || node.has_error() && pending.len() == siblings {
            let detail = node.is_missing().then(|| format!("`{}` is missing", node.kind()));
            errors.push(SyntaxError { line: node.start_position().row + 1, detail });
        }
    }
    errors.reverse();
    errors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_that_a_change_brings_in_is_reported() {
        let cases = [
            ("a.py", Some("x = 1\ny = 2\n"), "x = 1\ny = (2 +\n", Some(2)),
            ("a.rs", Some("fn a() {}\n"), "fn a() {}\nfn b() { let x = 1 }\n", Some(2)),
            ("a.ts", None, "const a = {;\n", Some(1)),
            ("a.json", Some("{\"a\": 1}"), "{\"a\": 1,\n}", Some(2)),
            ("a.toml", Some("a = 1\n"), "a = 1\na = 2\n", Some(2)),
            ("a.go", Some("package a\n"), "package a\n\nfunc b() {}\n", None),
            ("a.py", Some("def (:\nx = 1\n"), "def (:\nx = 2\n", None),
            ("tsconfig.json", None, "{ // strict\n}", None),
            ("a.h", None, "template <class T> class A {};\n", None),
            ("a.txt", None, "((", None),
        ];
        for (name, before, after, line) in cases {
            let error = new_error(Path::new(name), after, || before.map(Into::into));
            assert_eq!(error.map(|error| error.line), line, "{name}: {after}");
        }
    }
}
