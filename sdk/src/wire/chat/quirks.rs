//! What some makers' models demand of a history, whichever server they are behind. A demand that we do not foresee costs a
//! rejected request, after which the host repairs the history.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub(super) struct Quirks {
    /// Each of the model's messages must have its reasoning, if only an empty one.
    pub needs_reasoning: bool,
    /// The first call of each message must be signed.
    pub needs_signatures: bool,
    /// The user may not follow a tool, and a call's id has nine letters or digits.
    pub is_mistral: bool,
}

impl Quirks {
    pub fn of(model: &str) -> Quirks {
        let model = model.to_ascii_lowercase();
        Quirks {
            needs_reasoning: model.contains("deepseek") || model.contains("kimi"),
            needs_signatures: model.starts_with("gemini") || model.starts_with("models/gemini"),
            is_mistral: model.contains("stral"),
        }
    }

    pub fn call_id(self, id: &str) -> Cow<'_, str> {
        const LENGTH: usize = 9;
        if !self.is_mistral || id.len() == LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return id.into();
        }
        format!("c{:08x}", crc32fast::hash(id.as_bytes())).into()
    }
}
