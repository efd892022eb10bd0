//! Compact rules: what a subagent is told of a skill, in place of its body.

use super::document::{Document, with_fences};
use super::{FileOwner, Library, Skill};
use crate::conversation::text::shorten;

pub const FILE: &str = ".context/skills/REGISTRY.md";
/// Only scraped rules are capped. A cap on written ones could lose a binding rule unnoticed.
const MOST_SCRAPED: usize = 15;
const TRIGGER: &str = "**Read full SKILL.md when**:";

/// List items, each with its continuation lines.
fn bullets<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    let mut is_open = false;
    for line in lines {
        let trimmed = line.trim();
        let numbered =
            trimmed.split_once(". ").filter(|(number, _)| number.parse::<u16>().is_ok()).map(|(_, item)| item);
        let item = ["- ", "* ", "+ "].iter().find_map(|mark| trimmed.strip_prefix(mark)).or(numbered);
        is_open = item.is_some() || is_open && line.starts_with([' ', '\t']) && !trimmed.is_empty();
        match (item, items.last_mut()) {
            (Some(item), _) => items.push(item.into()),
            (None, Some(last)) if is_open => *last += &format!(" {trimmed}"),
            _ => {}
        }
    }
    items
}

/// The rules, and whether they were scraped.
fn rules(document: &Document) -> (Vec<String>, bool) {
    let prose = || {
        with_fences(document.body).filter(|(line, is_code)| !is_code && !line.contains(TRIGGER)).map(|(line, _)| line)
    };
    let is_heading = |line: &str| ["## compact rules", "## standards"].contains(&line.trim().to_lowercase().as_str());
    let section =
        || bullets(prose().skip_while(|line| !is_heading(line)).skip(1).take_while(|line| !line.starts_with("## ")));
    let lines =
        || prose().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect();
    let some = |rules: Vec<String>| Some(rules).filter(|rules| !rules.is_empty());
    match some(document.list("compact_rules")).or_else(|| some(section())) {
        Some(written) => (written, false),
        None => (some(bullets(prose())).unwrap_or_else(lines), true),
    }
}

impl Library {
    pub fn compact_rules(&self, skill: &Skill) -> String {
        let document = Document::parse(&skill.text);
        let (mut rules, is_scraped) = rules(&document);
        let doubt = if is_scraped { " (low confidence: scraped, as the skill has no compact rules)" } else { "" };
        let purpose = skill.description.split_inclusive(". ").next().unwrap_or_default().trim();
        let mut lines = vec![format!("## {}{doubt}", skill.name), format!("Purpose: {}", shorten(purpose, 140))];
        let cut = if is_scraped { rules.split_off(rules.len().min(MOST_SCRAPED)).len() } else { 0 };
        lines.extend(
            rules.iter().map(|rule| format!("- {}", if is_scraped { shorten(rule, 400) } else { rule.into() })),
        );
        lines.extend((cut > 0).then(|| format!("(Truncated: {cut} more in the skill.)")));
        let trigger = document.body.lines().find_map(|line| Some(line.split_once(TRIGGER)?.1.trim()));
        lines.push(format!("Read the full skill when: {}", trigger.unwrap_or("these rules do not settle the matter")));
        lines.push(format!("Source: {}", self.project.display(&skill.folder.join(super::skills::FILE))));
        lines.join("\n")
    }

    /// Only the skills in the project's `.context`, so that the file is the same on every machine.
    pub fn registry(&self, skills: &[Skill]) -> String {
        let own = skills.iter().filter(|skill| {
            skill.origin == FileOwner::Project && skill.folder.starts_with(self.project.root().join(".context"))
        });
        let heading =
            "# Skill registry\n\n`context skills registry` writes this file. Edit the skills instead.".to_owned();
        [heading].into_iter().chain(own.map(|skill| self.compact_rules(skill))).collect::<Vec<_>>().join("\n\n") + "\n"
    }
}
