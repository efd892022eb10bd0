//! JSON as people keep settings in it, with comments and trailing commas. A change leaves the rest of a file as it was.

use anyhow::Result;
use context_language::{Context, message};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use jsonc_parser::{ParseOptions, ast};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn options() -> ParseOptions {
    // A path such as "C:\Work" would otherwise lose its backslash without a word.
    ParseOptions { allow_extended_string_escapes: false, ..Default::default() }
}

/// `None` for a text with no value in it.
pub fn syntax_tree(text: &str) -> Result<Option<ast::Value<'_>>> {
    Ok(jsonc_parser::parse_to_ast(text, &Default::default(), &options())?.value)
}

/// A text with no value in it gives the default.
pub fn parse<T: DeserializeOwned + Default>(text: &str) -> Result<T> {
    Ok(jsonc_parser::parse_to_serde_value::<Option<T>>(text, &options())?.unwrap_or_default())
}

/// Null for a text that cannot be read.
pub fn lenient(text: &str) -> Value {
    syntax_tree(text).ok().flatten().map(Value::from).unwrap_or_default()
}

/// A file's text while it is being changed. A path leads through nested objects, which are made where they are missing.
pub struct Editor(CstRootNode);

impl Editor {
    pub fn new(text: &str) -> Result<Editor> {
        Ok(Editor(CstRootNode::parse(text, &options())?))
    }

    fn object(&self, path: &[&str]) -> Result<CstObject> {
        let mut object = self.0.object_value_or_create().context("it is not a JSON object")?;
        for key in path {
            object = object.object_value_or_create(key).with_context(|| message!("\"{key}\" is not an object"))?;
        }
        Ok(object)
    }

    pub fn set(&self, path: &[&str], key: &str, value: &impl Serialize) -> Result<()> {
        let object = self.object(path)?;
        // If a key stands twice, the last one counts.
        let is_named = |name: Option<String>| name.as_deref() == Some(key);
        let mut properties = object.properties().into_iter();
        match properties.rfind(|property| is_named(property.name().and_then(|name| name.decoded_value().ok()))) {
            Some(property) => property.set_value(input_of(value)?),
            None => drop(object.append(key, input_of(value)?)),
        }
        Ok(())
    }

    pub fn remove(&self, path: &[&str], key: &str) -> Result<()> {
        let object = self.object(path)?;
        while let Some(property) = object.get(key) {
            property.remove();
        }
        Ok(())
    }

    /// Adds an item to the list under `key`.
    pub fn push(&self, path: &[&str], key: &str, item: &impl Serialize) -> Result<()> {
        let list =
            self.object(path)?.array_value_or_create(key).with_context(|| message!("\"{key}\" is not a list"))?;
        list.append(input_of(item)?);
        Ok(())
    }

    pub fn text(&self) -> String {
        let text = self.0.to_string();
        if text.ends_with('\n') { text } else { text + "\n" }
    }
}

/// It goes through text, which keeps the order of a struct's fields.
fn input_of(value: &impl Serialize) -> Result<CstInputValue> {
    let text = serde_json::to_string(value)?;
    Ok(syntax_tree(&text)?.map_or(CstInputValue::Null, converted))
}

fn converted(value: ast::Value) -> CstInputValue {
    match value {
        ast::Value::StringLit(text) => text.value.into(),
        ast::Value::NumberLit(number) => CstInputValue::Number(number.value.into()),
        ast::Value::BooleanLit(flag) => flag.value.into(),
        ast::Value::NullKeyword(_) => CstInputValue::Null,
        ast::Value::Array(list) => CstInputValue::Array(list.elements.into_iter().map(converted).collect()),
        ast::Value::Object(object) => {
            let properties = object.properties.into_iter();
            CstInputValue::Object(
                properties.map(|property| (property.name.into_string(), converted(property.value))).collect(),
            )
        }
    }
}
