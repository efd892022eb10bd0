//! `/limits` and `/usage`.

use anyhow::Result;
use context_language::{Message, tr};
use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::cost::total;
use crate::commands::{Context, ListingFlags, TextTable, View};
use crate::conversation::Usage;
use crate::conversation::text::{age, bar, dollars, shorten, span, tokens};
use crate::providers::{AccountLimits, Limit};
use crate::store::{Profile, Spending};

/// With more profiles than this, each gets one row.
const MOST_IN_FULL: usize = 3;
const ROW_CHARACTERS: usize = 40;
const BAR_CELLS: usize = 10;

#[derive(clap::Args)]
pub struct LimitsArgs {
    /// Show every limit, however many profiles there are
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    listing: ListingFlags,
}

pub fn of_all(context: &Context, arguments: LimitsArgs) -> Result<View> {
    let mut profiles = context.engine.host.providers().profiles()?;
    profiles.extend(context.profile_if_any()?.filter(|own| !profiles.iter().any(|other| other.is(own))));
    profiles.sort_by_key(|profile| !context.is_using(profile));
    show(context, profiles, arguments)
}

pub fn of_active(context: &Context, listing: ListingFlags) -> Result<View> {
    show(context, vec![context.profile()?], LimitsArgs { full: true, listing })
}

fn show(context: &Context, profiles: Vec<Profile>, LimitsArgs { full, listing }: LimitsArgs) -> Result<View> {
    if profiles.is_empty() && !listing.json {
        return Ok(View::text(tr!("There are no profiles yet. /login makes one.")));
    }
    let accounts: Vec<_> = profiles
        .iter()
        .map(|profile| context.engine.host.providers().account(profile.clone()))
        .collect::<Result<_>>()?;
    let ask = async move { join_all(accounts.iter().map(|account| account.limits())).await };
    Ok(View::wait(tr!("Asking the providers"), ask, move |context, answers| {
        let store = &context.engine.host.store;
        let conversation = context.conversation(None).ok();
        let own = conversation.map(|summary| store.spending(Some(&summary.id))).transpose()?.unwrap_or_default();
        let all = store.spending(None)?;
        let reports = profiles.iter().zip(answers).map(|(profile, answer)| {
            let sum = |spending: &[Spending]| total(spending.iter().filter(|part| part.profile.is(profile)));
            Report { profile, answer: answer.map_err(|error| error.reason), own: sum(&own), all: sum(&all) }
        });
        Ok(match listing.json {
            true => View::json(reports.map(|report| report.as_json()).collect::<Value>()),
            false if !full && profiles.len() > MOST_IN_FULL => {
                let rows = reports.map(|report| report.row(context)).collect();
                let table = View::table(TextTable {
                    headings: vec![tr!("Profile"), tr!("Nearest limit"), tr!("Cost so far")],
                    rows,
                });
                table.and(View::text(tr!("/limits --full shows every limit.")))
            }
            false => View::Several(reports.map(|report| report.view(context)).collect()),
        })
    }))
}

struct Report<'a> {
    profile: &'a Profile,
    answer: Result<AccountLimits, Message>,
    own: Usage,
    all: Usage,
}

fn time(milliseconds: Option<i64>) -> Option<Timestamp> {
    Timestamp::from_millisecond(milliseconds?).ok()
}

impl Report<'_> {
    fn as_json(&self) -> Value {
        let date = |milliseconds| time(milliseconds).map(|time| time.to_string());
        let limit = |limit: &Limit| json!({ "name": limit.name, "used": limit.used, "detail": limit.detail, "resets": date(limit.resets_ms) });
        json!({
            "provider": self.profile.provider,
            "profile": self.profile.name,
            "limits": self.answer.iter().flat_map(|answer| &answer.limits).map(limit).collect::<Value>(),
            "reported": self.answer.as_ref().ok().and_then(|answer| date(answer.seen_ms)),
            "error": self.answer.as_ref().err().map(Message::english),
            "conversation": self.own,
            "all_time": self.all,
        })
    }

    fn row(self, context: &Context) -> Vec<String> {
        let share = |limit: &&Limit| limit.used.unwrap_or(-1.0);
        let state = match &self.answer {
            Ok(answer) => {
                match answer.limits.iter().rev().max_by(|first, second| share(first).total_cmp(&share(second))) {
                    Some(limit @ Limit { used: Some(used), resets_ms, .. }) => {
                        let reset = reset_in_words(*resets_ms).map(|reset| format!(", {reset}"));
                        format!("{:.0}% {}{}", used * 100.0, limit.shown_name(), reset.unwrap_or_default())
                    }
                    Some(limit) => limit.detail.clone(),
                    None => tr!("not reported"),
                }
            }
            Err(reason) => tr!("no answer: {reason}"),
        };
        let mark = if context.is_using(self.profile) { '●' } else { '○' };
        vec![
            format!("{mark} {}", self.profile),
            shorten(&state.replace('\n', " "), ROW_CHARACTERS).into(),
            dollars(self.all.cost).shown(),
        ]
    }

    fn view(self, context: &Context) -> View {
        let mark = if context.is_using(self.profile) { '●' } else { '○' };
        let seen = self.answer.as_ref().ok().and_then(|answer| time(answer.seen_ms));
        let mut rows = vec![vec![
            format!("{mark} {}", self.profile),
            seen.map(|seen| tr!("as its last reply said, {}", age(seen))).unwrap_or_default(),
        ]];
        match self.answer {
            Ok(answer) if answer.limits.is_empty() => rows.push(vec![tr!("  limits"), tr!("not reported")]),
            Ok(answer) => rows
                .extend(answer.limits.iter().map(|limit| vec![format!("  {}", limit.shown_name()), describe(limit)])),
            Err(reason) => rows.push(vec![tr!("  limits"), tr!("no answer: {reason}")]),
        }
        for (name, usage) in [(tr!("  conversation"), self.own), (tr!("  all time"), self.all)] {
            rows.push(vec![
                name,
                tr!("{} in · {} out · {}", tokens(usage.input), tokens(usage.output), dollars(usage.cost)),
            ]);
        }
        View::table(TextTable { headings: Vec::new(), rows })
    }
}

fn reset_in_words(resets_ms: Option<i64>) -> Option<String> {
    time(resets_ms).map(|reset| match reset.duration_since(Timestamp::now()).as_secs() {
        ..0 => tr!("has reset since"),
        seconds @ 0..60 => tr!("resets in {seconds} s"),
        seconds => tr!("resets in {}", span((seconds + 30) / 60)),
    })
}

fn describe(limit: &Limit) -> String {
    let gauge = limit.used.map(|share| tr!("{} {:.0}% used", bar(share, BAR_CELLS).concat(), share * 100.0));
    let reset = reset_in_words(limit.resets_ms);
    let parts = gauge.into_iter().chain(Some(limit.detail.clone()).filter(|detail| !detail.is_empty())).chain(reset);
    parts.collect::<Vec<_>>().join(" · ")
}
