//! Recognises secret files and secret values, and masks the values in text.
//!
//! Nothing here reads a file. The caller brings names and contents.

mod assignments;
mod connection_strings;
mod file_names;
mod masker;
mod redaction;
mod shapes;
mod values;

pub use file_names::{FileKind, classify, is_package_folder, is_template};
pub use masker::{Masker, UnknownMask, first_mask};
pub use redaction::without_secrets;
pub use shapes::may_be_part_of_key;
pub use values::{
    Secret, has_secret_content, is_credential, secrets_by_shape, secrets_in_file, secrets_in_stored_value,
    secrets_in_variable,
};

#[cfg(test)]
#[path = "../../../tests/e2e/support/mutation.rs"]
mod mutation;
