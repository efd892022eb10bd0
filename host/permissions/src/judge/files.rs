//! The verdict on a use of a file that no rule restricts.

use crate::call::{Confinement, FileFacts, FileUse, Place};
use crate::mode::PermissionMode;
use crate::policy::Policy;
use crate::rule::{Effect, Rule};
use crate::tool_names::{EDIT, READ};
use crate::verdict::{Reason, Verdict};

impl Policy {
    pub(super) fn judge_write(
        &self,
        mode: PermissionMode,
        tool: &str,
        file: &FileFacts,
        confinement: Confinement,
    ) -> Verdict {
        if let Some(question) = self.bounds_question(FileUse::Write, file) {
            return question;
        }
        if file.is_unsaved && !self.opens(FileUse::Write, &file.path) {
            return Verdict::ask(Reason::CannotBeUndone, Rule::exact(EDIT, file.path.display()));
        }
        let is_allowed = self.whole_tool_rule(Effect::Allow, tool).is_some()
            || self.file_rule(Effect::Allow, FileUse::Write, &file.path).is_some()
            || file.place == Place::Scratch && mode == PermissionMode::Plan
            || mode == PermissionMode::Default && confinement != Confinement::None;
        if is_allowed { Verdict::Allow } else { Verdict::ask(Reason::ChangesFile, Rule::whole(tool)) }
    }

    /// The question for a file beyond the bounds that the sandbox has too. Only a rule that names it spares that.
    pub fn bounds_question(&self, usage: FileUse, file: &FileFacts) -> Option<Verdict> {
        let is_named = || self.file_rule(Effect::Allow, usage, &file.path).is_some();
        let reason = if file.is_closed && !self.opens(usage, &file.path) {
            Reason::ClosedFile
        } else if usage == FileUse::Write && file.is_guarded && !self.opens(usage, &file.path) {
            Reason::GuardedFile
        } else if usage == FileUse::Write && !matches!(file.place, Place::Project | Place::Scratch) && !is_named() {
            Reason::WritesOutside
        } else if usage == FileUse::Read && self.is_beyond_bounds(file) {
            Reason::ReadsOutside
        } else {
            return None;
        };
        Some(Verdict::ask(reason, Rule::exact(if usage == FileUse::Write { EDIT } else { READ }, file.path.display())))
    }

    pub(super) fn is_beyond_bounds(&self, file: &FileFacts) -> bool {
        file.place == Place::Outside && self.file_rule(Effect::Allow, FileUse::Read, &file.path).is_none()
    }
}
