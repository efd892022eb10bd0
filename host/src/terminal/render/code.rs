//! Syntax highlighting. The grammars are loaded with the first code block.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::Line;
use super::style::{ACCENT, BAD, DIM, GOOD, NOTICE, PLAIN};

/// Grammars can take very long over a minified line.
const LONGEST_LINE: usize = 1000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let name = AnsiColor::Blue.on_default().bold();
    let styles = [
        ("comment", DIM),
        ("string", GOOD),
        ("constant", ACCENT),
        ("keyword.operator", PLAIN),
        ("keyword", NOTICE),
        ("storage", NOTICE),
        ("entity.name", name),
        ("support", ACCENT),
        ("markup.inserted", GOOD),
        ("markup.deleted", BAD),
    ];
    styles.into_iter().filter_map(|(scope, style)| Some((Scope::new(scope).ok()?, style))).collect()
});

/// Highlights one code block, line by line.
#[derive(Clone)]
pub struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    pub fn new(language: &str) -> Self {
        let language = match language {
            "" | "text" | "txt" => return Highlighter(None),
            "shell" | "console" => "bash",
            "jsx" => "tsx",
            "csharp" => "cs",
            "jsonc" => "json",
            other => other,
        };
        Highlighter(
            GRAMMARS.find_syntax_by_token(language).map(|grammar| (ParseState::new(grammar), ScopeStack::new())),
        )
    }

    pub fn line(&mut self, text: &str) -> Line {
        self.highlight(text).unwrap_or_else(|| Line::new(PLAIN, text))
    }

    fn highlight(&mut self, text: &str) -> Option<Line> {
        let (parser, scopes) = self.0.as_mut().filter(|_| text.len() <= LONGEST_LINE)?;
        let text = format!("{text}\n");
        let mut line = Line::default();
        for (region, change) in ScopeRegionIterator::new(&parser.parse_line(&text, &GRAMMARS).ok()?, &text) {
            scopes.apply(change).ok()?;
            let style_of =
                |scope: &Scope| STYLES.iter().find(|(known, _)| known.is_prefix_of(*scope)).map(|(_, style)| *style);
            line.push(
                scopes.as_slice().iter().rev().find_map(style_of).unwrap_or(PLAIN),
                region.trim_end_matches('\n'),
            );
        }
        Some(line)
    }
}
