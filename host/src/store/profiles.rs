//! Provider profiles: one account each.

use anyhow::Result;
use context_language::ensure;
use rusqlite::{Connection, Row, params};

use super::Store;

#[derive(Clone, Default)]
pub struct Profile {
    /// `None` until it is saved. The environment alone describes such a one.
    pub id: Option<i64>,
    pub provider: String,
    pub name: String,
    /// Selects it for a subagent.
    pub agent_name: String,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub client_id: Option<String>,
    pub was_active: bool,
    pub fallback: Option<u32>,
    pub has_credential: bool,
    pub has_headers: bool,
}

/// What can be set for a profile. Each is written alone, so that two terminals do not undo each other.
#[derive(Clone, Copy)]
pub enum Field {
    AgentName,
    BaseUrl,
    Model,
    Effort,
    ClientId,
}

impl Profile {
    pub const DEFAULT: &str = "default";

    pub fn unsaved(provider: &str, name: &str) -> Self {
        Profile {
            provider: provider.into(),
            name: name.into(),
            agent_name: format!("{provider}-{name}"),
            ..Profile::default()
        }
    }

    pub fn check_name(name: &str) -> Result<()> {
        let fits =
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c));
        ensure!(
            fits && name.len() <= 64,
            "a name may have up to 64 letters, digits and - _ . @, and starts with a letter or digit"
        );
        Ok(())
    }

    /// Its row in `secure_storage`.
    pub fn secret_name(&self) -> String {
        format!("profile/{}", self.id.unwrap_or_default())
    }

    /// The row of its extra headers.
    pub fn headers_name(&self) -> String {
        format!("headers/{}", self.id.unwrap_or_default())
    }

    pub fn is(&self, other: &Profile) -> bool {
        self.id.is_some() && self.id == other.id || (&self.provider, &self.name) == (&other.provider, &other.name)
    }
}

impl std::fmt::Display for Profile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.provider, self.name)
    }
}

const SELECT: &str =
    "SELECT id, provider, name, agent_name, base_url, model, effort, client_id, activated > 0, fallback,
    EXISTS (SELECT 1 FROM secure_storage WHERE key = 'profile/' || id),
    EXISTS (SELECT 1 FROM secure_storage WHERE key = 'headers/' || id) FROM provider_profiles";

fn profile(row: &Row) -> rusqlite::Result<Profile> {
    let (
        id,
        provider,
        name,
        agent_name,
        base_url,
        model,
        effort,
        client_id,
        was_active,
        fallback,
        has_credential,
        has_headers,
    ) = row.try_into()?;
    Ok(Profile {
        id,
        provider,
        name,
        agent_name,
        base_url,
        model,
        effort,
        client_id,
        was_active,
        fallback,
        has_credential,
        has_headers,
    })
}

/// Gives the profile as it is stored, saving it first if need be.
fn saved(db: &Connection, wanted: &Profile) -> Result<Profile> {
    if let Some(id) = wanted.id {
        let found = db.prepare(&format!("{SELECT} WHERE id = ?"))?.query_map([id], profile)?.next().transpose()?;
        if let Some(found) = found {
            return Ok(found);
        }
    }
    let insert = "INSERT INTO provider_profiles (provider, name, agent_name)
        SELECT ?1, ?2, iif(EXISTS (SELECT 1 FROM provider_profiles WHERE agent_name = ?3), ?3 || '-' || lower(hex(randomblob(2))), ?3)
        WHERE NOT EXISTS (SELECT 1 FROM provider_profiles WHERE provider = ?1 AND name = ?2)";
    db.execute(insert, params![wanted.provider, wanted.name, wanted.agent_name])?;
    Ok(db.query_row(&format!("{SELECT} WHERE provider = ? AND name = ?"), [&wanted.provider, &wanted.name], profile)?)
}

impl Store {
    /// The most recently active first.
    pub fn profiles(&self) -> Result<Vec<Profile>> {
        self.with(|db| {
            Ok(db
                .prepare(&format!("{SELECT} ORDER BY activated DESC, id"))?
                .query_map([], profile)?
                .collect::<Result<_, _>>()?)
        })
    }

    pub fn save_profile(&self, profile: &Profile) -> Result<Profile> {
        Profile::check_name(&profile.name)?;
        self.transaction(|db| saved(db, profile))
    }

    /// Makes it the one that new processes start with.
    pub fn activate(&self, profile: &Profile) -> Result<Profile> {
        let profile = self.save_profile(profile)?;
        let update =
            "UPDATE provider_profiles SET activated = (SELECT max(activated) + 1 FROM provider_profiles) WHERE id = ?";
        self.transaction(|db| db.execute(update, [profile.id]).map_err(Into::into).and_then(|_| saved(db, &profile)))
    }

    pub fn set_in_profile(&self, profile: &Profile, field: Field, value: Option<&str>) -> Result<Profile> {
        let column = match field {
            Field::AgentName => {
                let name = value.unwrap_or_default();
                let holder = self.profiles()?.into_iter().find(|other| other.agent_name == name && !other.is(profile));
                ensure!(holder.is_none(), "{} has that agent name. Choose another", holder.unwrap_or_default());
                Profile::check_name(name).map(|()| "agent_name")?
            }
            Field::BaseUrl => "base_url",
            Field::Model => "model",
            Field::Effort => "effort",
            Field::ClientId => "client_id",
        };
        let profile = self.save_profile(profile)?;
        self.transaction(|db| {
            db.execute(&format!("UPDATE provider_profiles SET {column} = ? WHERE id = ?"), params![value, profile.id])?;
            saved(db, &profile)
        })
    }

    pub fn rename_profile(&self, profile: &Profile, name: &str) -> Result<Profile> {
        Profile::check_name(name)?;
        let is_taken = self.profiles()?.iter().any(|other| other.provider == profile.provider && other.name == name);
        ensure!(!is_taken, "{}/{name} exists already. Choose another name, or remove that one first", profile.provider);
        self.transaction(|db| {
            let profile = saved(db, profile)?;
            db.execute("UPDATE provider_profiles SET name = ? WHERE id = ?", params![name, profile.id])?;
            for table in ["conversations", "token_usage"] {
                let update = format!("UPDATE {table} SET profile = ? WHERE provider = ? AND profile = ?");
                db.execute(&update, [name, &profile.provider, &profile.name])?;
            }
            saved(db, &profile)
        })
    }

    /// Its credential and its headers go with it.
    pub fn remove_profile(&self, profile: &Profile) -> Result<()> {
        self.transaction(|db| {
            db.execute(
                "DELETE FROM secure_storage WHERE key IN (?, ?)",
                [profile.secret_name(), profile.headers_name()],
            )?;
            Ok(db.execute("DELETE FROM provider_profiles WHERE id = ?", [profile.id]).map(drop)?)
        })?;
        self.empty_log()
    }

    pub fn set_fallbacks(&self, chain: &[Profile]) -> Result<()> {
        self.transaction(|db| {
            db.execute("UPDATE provider_profiles SET fallback = NULL", [])?;
            for (place, profile) in (1..).zip(chain) {
                let values = [Some(place), saved(db, profile)?.id];
                db.execute("UPDATE provider_profiles SET fallback = ? WHERE id = ? AND fallback IS NULL", values)?;
            }
            Ok(())
        })
    }
}
