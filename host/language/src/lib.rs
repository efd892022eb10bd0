//! What a person reads, in their own language. The source has the English, which is also the key in each catalogue.
//!
//! - Text that only a person reads is made with [`tr!`], which works as `format!` does.
//! - Text that a model, a log or a program may read too is a [`Message`], from [`message!`] or [`phrase!`]. It displays in
//!   English, except inside `tr!` and [`shown`]. So a slip can leave English on a screen, but never sends a model Spanish.
//! - Errors are messages, when they come from this crate's [`bail!`], [`ensure!`], [`anyhow!`] and [`Context`].

mod catalogue;
mod errors;
mod message;
mod template;

pub use catalogue::{ENGLISH, choose, chosen, codes, looked_up};
pub use errors::Context;
pub use message::{Message, Phrase, counted, shown};
pub use template::placeholders;

#[doc(hidden)]
pub mod for_macros {
    pub use anyhow;
    pub use context_language_macros::values;

    pub use super::message::{both, for_person};
}

/// Formats a `String` in the person's language.
#[macro_export]
macro_rules! tr {
    ($template:literal $(, $argument:expr)* $(,)?) => {{
        // The formatted values end with this statement, so none is held across an `await`.
        let text = $crate::for_macros::for_person($template, &$crate::for_macros::values!($template $(($argument))*));
        text
    }};
}

/// Formats a [`Message`].
#[macro_export]
macro_rules! message {
    ($template:literal $(, $argument:expr)* $(,)?) => {{
        let message = $crate::for_macros::both($template, &$crate::for_macros::values!($template $(($argument))*));
        message
    }};
}

/// Makes a [`Phrase`], which can be a constant.
#[macro_export]
macro_rules! phrase {
    ($text:literal) => {
        $crate::Phrase::new($text)
    };
}

#[macro_export]
macro_rules! anyhow {
    ($template:literal $(, $argument:expr)* $(,)?) => {
        $crate::for_macros::anyhow::Error::new($crate::message!($template $(, $argument)*))
    };
    ($error:expr $(,)?) => {
        $crate::for_macros::anyhow::anyhow!($error)
    };
}

#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return ::core::result::Result::Err($crate::anyhow!($($error)+))
    };
}

#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($error)+);
        }
    }};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_person_reads_is_translated() {
        choose("es_MX.UTF-8");
        let name = "x{0}";
        let error =
            None::<()>.with_context(|| message!("there is no bridge '{name}'. /bridge lists them")).unwrap_err();
        assert_eq!(error.to_string(), "there is no bridge 'x{0}'. /bridge lists them");
        assert!(shown(&error).contains("puente 'x{0}'") && tr!("{error:#}") == shown(&error));
        assert_eq!([1, 2].map(|number| counted(number, "file").shown()), ["1 archivo", "2 archivos"]);
        assert_eq!(counted(2, "file").to_string(), "2 files");
        assert_eq!(tr!("{{{:.1}}} {name:>5} {}", 0.25, "\u{e9}"), "{0.2}  x{0} é");
        choose("tlh");
        assert_eq!((chosen(), counted(2, "file").shown()), (ENGLISH, "2 files".into()));
    }
}
