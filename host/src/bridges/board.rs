//! A team's progress, as the text of one message.

use context_language::tr;
use indexmap::IndexMap;

use crate::conversation::Progress;
use crate::conversation::text::shorten;

const MOST_AGENTS: usize = 20;
const LONGEST_ACTIVITY: usize = 60;
const LONGEST_NOTICE: usize = 300;

pub struct Board {
    /// It tells this run's message from that of any other.
    pub(super) topic: u64,
    agents: IndexMap<String, Progress>,
    latest_notice: Option<String>,
}

impl Board {
    pub fn new() -> Board {
        Board { topic: fastrand::u64(..), agents: IndexMap::new(), latest_notice: None }
    }

    pub fn update(&mut self, agent: Progress) {
        self.agents.insert(agent.label(), agent);
    }

    pub fn note(&mut self, notice: String) {
        self.latest_notice = Some(notice);
    }

    /// Without `is_live`, the text changes only when an agent starts or finishes. `mask` is applied before anything is cut.
    pub(super) fn text(&self, is_live: bool, mask: impl Fn(&str) -> String) -> Option<String> {
        let mut shown: Vec<_> = self.agents.iter().collect();
        if shown.len() > MOST_AGENTS {
            shown.sort_by_key(|(_, agent)| agent.is_done);
        }
        let mut lines = Vec::new();
        for (label, agent) in shown.into_iter().take(MOST_AGENTS) {
            let state = match (agent.is_done, agent.is_asking) {
                (true, _) => tr!("finished"),
                (false, true) if is_live => tr!("waiting for you"),
                (false, false) if is_live => shorten(&mask(&agent.activity), LONGEST_ACTIVITY).replace('\n', " "),
                (false, _) => tr!("working"),
            };
            lines.push(format!("{}: {state}", mask(label)));
        }
        if self.agents.len() > MOST_AGENTS {
            lines.push(tr!("and {} more", self.agents.len() - MOST_AGENTS));
        }
        lines.extend(self.latest_notice.iter().map(|notice| format!("\n{}", shorten(&mask(notice), LONGEST_NOTICE))));
        (!lines.is_empty()).then(|| tr!("📋 The team's run\n{}", lines.join("\n")))
    }
}
