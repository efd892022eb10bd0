//! Lays out the live area: the unfinished answer, the spinner, the queue, the draft and the status.

use super::Repl;
use crate::conversation::Progress;
use crate::conversation::text::{dollars, shorten, tokens};
use crate::terminal::render::Line;
use crate::terminal::render::style::{ACCENT, BAD, DIM, NOTICE, PLAIN};
use crate::terminal::screen::Live;
use crate::terminal::widgets::progress;
use context_language::{counted, tr};
use context_permissions::PermissionMode;

const MENU_ROWS: usize = 9;
const QUEUE_ROWS: usize = 4;
const ROOM_FOR_ACTIVITY: usize = 28;
const ROOM_FOR_LONG_HINT: usize = 76;
/// From this share of the window on, its use is shown as a warning.
const NEARLY_FULL: f64 = 0.85;

/// The fullest form that leaves room for what the agent is doing.
fn board_line(agent: &Progress, width: usize) -> Line {
    let cost = tr!(" · {}", dollars(agent.usage.cost));
    let spent = tr!(" · {} · {} tokens{cost}", counted(agent.steps as usize, "step"), tokens(agent.usage.total()));
    let start = |label: &str, spent: &str| {
        Line::new(ACCENT, "  ◦ ").add(PLAIN, label).add(DIM, if agent.steps == 0 { "" } else { spent })
    };
    let forms = [start(&agent.label(), &spent), start(&agent.label(), &cost), start(&agent.task, &cost)];
    let fitting = forms.into_iter().find(|form| form.width() + ROOM_FOR_ACTIVITY <= width);
    let start = fitting.unwrap_or_else(|| start(&agent.task, "").clipped(width / 2)).add(DIM, " · ");
    if agent.is_asking { start.add(NOTICE, tr!("Waiting for you")) } else { start.add(DIM, &agent.activity) }
}

impl Repl {
    pub(super) fn live(&self) -> Live {
        let width = self.screen.width;
        let height = self.screen.height;
        let mut lower = Live { lines: vec![Line::default()], cursor: None };
        lower.lines.extend(
            self.waiting.iter().map(|waiting| progress::spinner(&waiting.label, waiting.started.elapsed(), width)),
        );
        if let Some((widget, _)) = &self.dialog {
            lower.append(widget.view(width, height.saturating_sub(1)));
        } else {
            if let Some(asking) = &self.asking {
                lower.lines.extend(self.progress_line(height / 4));
                lower.lines.extend(asking.lines(width));
            } else if let Some(turn) = &self.turn {
                let output: Vec<_> = Line::each_of(DIM, &self.link.status().command_output).collect();
                let hidden = output.len().saturating_sub(height / 4);
                lower.lines.extend(output.into_iter().skip(hidden).map(|line| Line::new(PLAIN, "  ").join(line)));
                lower.lines.extend(self.progress_line(height / 2));
                let stopping = turn.is_stopping.then(|| Line::new(PLAIN, tr!("Stopping")));
                lower.lines.push(progress::spinner(
                    stopping.as_ref().unwrap_or(&turn.activity),
                    turn.call_started.unwrap_or(turn.started).elapsed(),
                    width,
                ));
            }
            lower.lines.extend(self.queue());
            lower.append(self.prompt());
            match (self.menu.is_open(), self.hint) {
                (true, _) => lower
                    .lines
                    .extend(self.menu.lines(width, MENU_ROWS.min(height.saturating_sub(lower.lines.len()).max(1)))),
                (false, Some(hint)) => lower.lines.push(Line::new(NOTICE, tr!("  {hint}"))),
                (false, None) => lower.lines.push(self.status()),
            }
        }
        let mut unfinished = self.transcript.unfinished();
        let room = height.saturating_sub(lower.lines.len() + 1);
        let mut live = Live { lines: unfinished.split_off(unfinished.len().saturating_sub(room)), cursor: None };
        // Rows above the cursor may rewrap in a resize, so it stays out from under those that are wide.
        let must_park = !live.lines.is_empty() || self.turn.is_some() && self.draft.is_empty() && self.dialog.is_none();
        live.append(lower);
        if let Some((row, column)) = live.cursor.take_if(|_| must_park) {
            live.lines[row] = live.lines[row].inverted_at(column);
        }
        live
    }

    /// A line for each subagent, or member of a team.
    fn progress_line(&self, rows: usize) -> Vec<Line> {
        let mut agents: Vec<_> = self.turn.iter().flat_map(|turn| turn.subagents.values()).collect();
        agents.sort_by_key(|agent| (!agent.is_asking, agent.steps == 0));
        let rest = (agents.len() > rows).then(|| Line::new(DIM, tr!("  ◦ {} more", agents.len() - rows)));
        agents.into_iter().take(rows).map(|agent| board_line(agent, self.screen.width)).chain(rest).collect()
    }

    fn prompt(&self) -> Live {
        let marker = Line::new(ACCENT.bold(), if self.draft.buffer.is_vi_commanding() { "❮ " } else { "❯ " });
        if let Some(turn) = &self.turn
            && self.draft.is_empty()
        {
            let hint = match &self.asking {
                Some(asking) if let Some(inquiry) = asking.inquiry() => tr!(" {}", inquiry.how_to_answer()),
                Some(_) => tr!(" Choose a number, or type what to do instead"),
                None if self.offers_background(turn.can_be_steered) => {
                    tr!(" Enter steers · Tab queues · Esc interrupts · Ctrl-B sends to background")
                }
                None if turn.can_be_steered => tr!(" Enter steers · Tab queues · Esc interrupts"),
                None => tr!(" Enter queues · Esc interrupts"),
            };
            let hint = marker.add(DIM, hint);
            return Live { lines: vec![hint], cursor: Some((0, 2)) };
        }
        if self.offers_plan() {
            return Live {
                lines: vec![marker.add(NOTICE, tr!(" Enter carries out this plan · or type what to change"))],
                cursor: Some((0, 2)),
            };
        }
        self.draft.buffer.view(marker, self.screen.width, (self.screen.height / 2).max(1), None)
    }

    fn offers_background(&self, can_be_steered: bool) -> bool {
        can_be_steered && self.screen.width >= ROOM_FOR_LONG_HINT && self.link.status().awaits_command
    }

    fn queue(&self) -> Vec<Line> {
        let line = |label, entry: &String| Line::new(NOTICE, label).add(PLAIN, shorten(entry, self.screen.width));
        let steers = self.queue.steers.iter().map(|entry| line(tr!("↳ next step: "), entry));
        let mut lines: Vec<_> =
            steers.chain(self.queue.follow_ups.iter().map(|entry| line(tr!("↳ afterwards: "), entry))).collect();
        if lines.len() > QUEUE_ROWS {
            let hidden = lines.split_off(QUEUE_ROWS - 1).len();
            lines.push(Line::new(NOTICE, tr!("↳ {hidden} more")));
        }
        lines
    }

    /// The fullest form that fits.
    fn status(&self) -> Line {
        let session = self.link.status();
        let mode = session.mode;
        let profile = Line::new(DIM, &session.profile);
        let name = if session.model.is_empty() { tr!("no model") } else { session.model };
        let effort = session.effort.map(|effort| format!(" ({effort})")).unwrap_or_default();
        let mode_style = match mode {
            PermissionMode::Default => DIM,
            PermissionMode::Bypass => BAD.bold(),
            _ => NOTICE,
        };
        let model = Line::new(DIM, name).add(DIM, effort);
        let short_mode = Line::new(mode_style, mode.to_string());
        let context_profile = Some(session.context_profile).filter(|name| !name.is_empty());
        let mode = Line::new(mode_style, tr!("{mode} mode"))
            .add(NOTICE, context_profile.map(|name| format!(" · {name}")).unwrap_or_default());
        let bridges = session.bridges.iter().fold(Line::default(), |line, bridge| match bridge.is_online {
            true => line.add(DIM, format!(" · {}", bridge.name)),
            false => line.add(DIM, " · ").add(NOTICE, tr!("{} offline", bridge.name)),
        });
        let background = match session.jobs {
            0 => bridges,
            jobs => bridges.add(DIM, " · ").add(NOTICE, counted(jobs, "job").shown()),
        };
        let mode = mode.join(background.clone());
        let short_mode = short_mode.join(background);
        let cost = Line::new(DIM, session.cost.map_or(tr!("cost unknown"), |dollars| format!("${dollars:.2}")));
        let window = session.window;
        let share = window.map_or(0.0, |window| session.window_used as f64 / window as f64);
        let style = if share >= NEARLY_FULL { BAD } else { DIM };
        let percent = Line::new(style, format!("{:.0}%", share * 100.0));
        let of_window =
            percent.clone().add(style, window.map(|window| tr!(" of {}", tokens(window))).unwrap_or_default());
        let gauge = progress::bar(share, 8, style).add(PLAIN, " ").join(of_window.clone());

        let forms: [&[&Line]; 5] = [
            &[&profile, &model, &mode, &gauge, &cost],
            &[&profile, &model, &mode, &of_window, &cost],
            &[&profile, &model, &mode, &percent, &cost],
            &[&model, &short_mode, &percent, &cost],
            &[&mode, &percent, &cost],
        ];
        let join = |parts: &&[&Line]| {
            let parts = parts.iter().enumerate();
            parts.fold(Line::default(), |line, (index, &part)| {
                line.add(DIM, if index == 0 { "  " } else { " · " }).join(part.clone())
            })
        };
        forms.iter().map(join).find(|line| line.width() < self.screen.width).unwrap_or(mode)
    }
}
