//! Our own count of tokens and dollars.

use anyhow::Result;
use rusqlite::{Row, params};

use super::{Profile, Store};
use crate::conversation::Usage;

/// Whose account a request goes on.
#[derive(Clone)]
pub struct Spender {
    /// The user's conversation, also for the agents that it starts.
    pub conversation: String,
    pub agent: String,
    /// The team's run that it works in.
    pub run: Option<String>,
}

/// The sum for one agent on one model of one profile.
pub struct Spending {
    pub agent: String,
    pub profile: Profile,
    pub model: String,
    pub requests: u32,
    pub usage: Usage,
}

const OF_LINEAGE: &str = "conversation IN (SELECT ?1 UNION SELECT id FROM conversations
    WHERE (directory, lineage) = (SELECT directory, lineage FROM conversations WHERE id = ?1))";

fn spending(row: &Row) -> rusqlite::Result<Spending> {
    let count = |column| row.get(column).map(|count: f64| count as u64);
    Ok(Spending {
        agent: row.get(0)?,
        profile: Profile::unsaved(&row.get::<_, String>(1)?, &row.get::<_, String>(2)?),
        model: row.get(3)?,
        requests: row.get(4)?,
        usage: Usage {
            input: count(5)?,
            output: count(6)?,
            cache_read: count(7)?,
            cache_write: count(8)?,
            cost: row.get(9)?,
        },
    })
}

impl Store {
    pub fn add_usage(&self, spender: &Spender, profile: &Profile, model: &str, usage: Usage) -> Result<()> {
        let [input, output, read, write] =
            [usage.input, usage.output, usage.cache_read, usage.cache_write].map(|count| count as f64);
        let values = params![
            spender.conversation,
            spender.agent,
            profile.provider,
            profile.name,
            model,
            input,
            output,
            read,
            write,
            usage.cost,
            spender.run
        ];
        let update = "UPDATE token_usage SET requests = requests + 1, input = input + ?6, output = output + ?7,
            cache_read = cache_read + ?8, cache_write = cache_write + ?9, cost = cost + ?10
            WHERE (conversation, agent, provider, profile, model) = (?1, ?2, ?3, ?4, ?5) AND run IS ?11";
        self.transaction(|db| {
            if db.prepare_cached(update)?.execute(values)? == 0 {
                db.execute("INSERT INTO token_usage VALUES (?1, ?2, ?3, ?4, ?5, 1, ?6, ?7, ?8, ?9, ?10, ?11)", values)?;
            }
            Ok(())
        })
    }

    /// All that a team's run has used, in whichever conversations it ran.
    pub fn spending_of_run(&self, run: &str) -> Result<Vec<Spending>> {
        self.spending_where("run = ?", Some(run))
    }

    /// For all time, or for one conversation and those that rewinds have made of it, as undone work was still paid for.
    pub fn spending(&self, conversation: Option<&str>) -> Result<Vec<Spending>> {
        self.spending_where(if conversation.is_some() { OF_LINEAGE } else { "? IS NULL" }, conversation)
    }

    fn spending_where(&self, condition: &str, value: Option<&str>) -> Result<Vec<Spending>> {
        let query = format!(
            "SELECT agent, provider, profile, model, sum(requests), sum(input), sum(output), sum(cache_read), sum(cache_write),
                iif(count(cost) = count(*), sum(cost), NULL)
             FROM token_usage WHERE {condition} GROUP BY 1, 2, 3, 4 ORDER BY min(rowid)"
        );
        self.with(|db| Ok(db.prepare_cached(&query)?.query_map([value], spending)?.collect::<Result<_, _>>()?))
    }
}

impl Spending {
    pub fn total(parts: &[Spending]) -> Usage {
        parts.iter().map(|part| part.usage).sum()
    }
}
