//! The steps from each version of the store to the next.

mod typed_messages;

use rusqlite_migration::M;

/// The version that the last step leads to.
pub const LATEST_VERSION: usize = 10;

/// Append only: a migration that has been released never changes.
pub fn all() -> [M<'static>; LATEST_VERSION] {
    [
        M::up(include_str!("1.sql")),
        M::up(include_str!("2.sql")),
        M::up(include_str!("3.sql")),
        M::up(include_str!("4.sql")),
        M::up(include_str!("5.sql")),
        M::up(include_str!("6.sql")),
        M::up(include_str!("7.sql")),
        M::up(include_str!("8.sql")),
        M::up_with_hook("", typed_messages::migrate),
        M::up(include_str!("10.sql")),
    ]
}
