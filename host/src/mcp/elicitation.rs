//! A server's form, put to the user as one question for each field. The answers go to that server and not to the model.

use context_language::tr;
use serde_json::{Map, Value, json};

use crate::conversation::text::shorten;
use crate::conversation::{Answer, Events, Inquiry, InquiryOption, Question};

const MOST_FIELDS: usize = 30;
const MOST_CHOICES: usize = 30;
const MESSAGE_CHARACTERS: usize = 1500;
const LABEL_CHARACTERS: usize = 200;

/// What an option of a question stands for.
#[derive(Clone, Debug, PartialEq)]
enum Meaning {
    Value(Value),
    LeaveOut,
    Decline,
}

struct Field<'a> {
    schema: &'a Value,
    options: Vec<(String, Meaning)>,
}

/// Gives the protocol's result.
pub async fn ask(server: &str, request: &Value, events: &Events) -> Value {
    let schema = &request["requestedSchema"];
    let Some(properties) = schema["properties"].as_object().filter(|fields| fields.len() <= MOST_FIELDS) else {
        return json!({ "action": "decline" });
    };
    let message = shorten(request["message"].as_str().unwrap_or_default(), MESSAGE_CHARACTERS);
    let opening = tr!("The MCP server {server} asks: {message}");
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
    let mut fields: Vec<_> =
        properties.iter().map(|(name, schema)| (Some(name), Field::new(schema, is_required(name)))).collect();
    if fields.is_empty() {
        let options = vec![(tr!("Accept"), Meaning::LeaveOut), (tr!("Decline"), Meaning::Decline)];
        fields.push((None, Field { schema: &Value::Null, options }));
    }
    fields.sort_by_key(|(name, _)| !name.is_some_and(|name| is_required(name)));
    let mut content = Map::new();
    for (name, field) in fields {
        let text = name.map_or(opening.clone(), |name| format!("{opening}\n{}", field.title(name)));
        match field.ask(text, events).await {
            Some(Meaning::Value(value)) => content.extend(name.map(|name| (name.clone(), value))),
            Some(Meaning::LeaveOut) => content.extend(name.cloned().zip(field.schema.get("default").cloned())),
            Some(Meaning::Decline) => return json!({ "action": "decline" }),
            None => return json!({ "action": "cancel" }),
        }
    }
    json!({ "action": "accept", "content": content })
}

fn in_words(value: &Value) -> String {
    shorten(&value.as_str().map_or_else(|| value.to_string(), Into::into), LABEL_CHARACTERS).into()
}

/// The values that a field allows, each with its label.
fn choices(schema: &Value) -> Vec<(String, Value)> {
    let schema = schema.get("items").unwrap_or(schema);
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    if schema["type"] == "boolean" {
        return vec![(tr!("Yes"), true.into()), (tr!("No"), false.into())];
    }
    let plain = list("enum").enumerate().map(|(index, value)| (schema["enumNames"].get(index).unwrap_or(value), value));
    let titled = list("oneOf")
        .chain(list("anyOf"))
        .map(|choice| (choice.get("title").unwrap_or(&choice["const"]), &choice["const"]));
    plain.chain(titled).map(|(label, value)| (in_words(label), value.clone())).collect()
}

impl<'a> Field<'a> {
    /// The default comes first, so that Enter chooses it.
    fn new(schema: &'a Value, is_required: bool) -> Self {
        let mut values = choices(schema);
        values.truncate(MOST_CHOICES);
        if let Some(default) = schema.get("default") {
            let listed = values.iter().position(|(_, value)| value == default).map(|index| values.remove(index));
            values.insert(0, listed.unwrap_or_else(|| (in_words(default), default.clone())));
        }
        let mut options: Vec<_> = values.into_iter().map(|(label, value)| (label, Meaning::Value(value))).collect();
        options.extend((!is_required).then(|| (tr!("Leave it out"), Meaning::LeaveOut)));
        options.push((tr!("Decline the whole request"), Meaning::Decline));
        Field { schema, options }
    }

    fn title(&self, name: &str) -> String {
        let title = self.schema.get("title").map_or_else(|| name.into(), in_words);
        self.schema
            .get("description")
            .map_or(title.clone(), |description| format!("{title}: {}", in_words(description)))
    }

    fn is_number(&self) -> bool {
        self.schema["type"] == "number" || self.schema["type"] == "integer"
    }

    /// The words to write are the first ones of the labels, in whichever language those are.
    fn how_to_answer(&self) -> String {
        let word_for = |wanted: Meaning| {
            let (label, _) = self.options.iter().find(|(_, meaning)| *meaning == wanted)?;
            label.split(' ').next().map(str::to_lowercase)
        };
        let decline = word_for(Meaning::Decline).unwrap_or_default();
        match word_for(Meaning::LeaveOut) {
            Some(leave) => tr!("Give a number, or write {leave} or {decline}."),
            None => tr!("Give a number, or write {decline}."),
        }
    }

    /// `None` if nobody answers.
    async fn ask(&self, text: String, events: &Events) -> Option<Meaning> {
        // A number could be taken for an option's, so such a field has none, and its options are typed.
        let listed = if self.is_number() { &[] } else { &self.options[..] };
        let options =
            listed.iter().map(|(label, _)| InquiryOption { label: label.clone(), description: String::new() });
        let mut inquiry = Inquiry { text, options: options.collect(), takes_several: self.schema["type"] == "array" };
        if self.is_number() {
            let default =
                self.schema.get("default").map(|value| tr!(" The usual value is {value}.")).unwrap_or_default();
            inquiry.text += &format!("\n{}{default}", self.how_to_answer());
        }
        loop {
            let Answer::Reply(words) = events.ask(Question::Inquiry(inquiry.clone())).await else { return None };
            match self.meaning_of(&inquiry.meaning_of(&words)) {
                Some(meaning) => return Some(meaning),
                None => events.notify(tr!("That does not fit this field")),
            }
        }
    }

    fn meaning_of(&self, words: &str) -> Option<Meaning> {
        let named = |words: &str| {
            let is_named = |(label, meaning): &&(String, Meaning)| {
                let first_word =
                    label.split(' ').next().filter(|_| self.is_number() && !matches!(meaning, Meaning::Value(_)));
                first_word.unwrap_or(label).eq_ignore_ascii_case(words)
            };
            self.options.iter().find(is_named).map(|(_, meaning)| meaning.clone())
        };
        let is_within = |low: &str, high: &str, amount: f64| {
            self.schema[low].as_f64().is_none_or(|low| amount >= low)
                && self.schema[high].as_f64().is_none_or(|high| amount <= high)
        };
        let value = match (self.schema["type"].as_str(), named(words)) {
            (Some("array"), Some(Meaning::Value(value))) if !value.is_array() => json!([value]),
            (_, Some(meaning)) => return Some(meaning),
            (Some("array"), None) => {
                let item =
                    |words: &str| if let Meaning::Value(value) = named(words.trim())? { Some(value) } else { None };
                words.split(',').map(item).collect::<Option<Value>>()?
            }
            (Some("integer"), None) => {
                words.parse::<i64>().ok().filter(|&number| is_within("minimum", "maximum", number as f64))?.into()
            }
            (Some("number"), None) => words
                .parse::<f64>()
                .ok()
                .filter(|&number| number.is_finite() && is_within("minimum", "maximum", number))?
                .into(),
            (Some("string"), None)
                if choices(self.schema).is_empty()
                    && is_within("minLength", "maxLength", words.chars().count() as f64) =>
            {
                words.into()
            }
            _ => return None,
        };
        Some(Meaning::Value(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_becomes_a_value_of_its_fields_type() {
        let value = |value: Value| Some(Meaning::Value(value));
        let age = json!({ "type": "integer", "minimum": 1 });
        let colours = json!({ "type": "array", "items": { "anyOf": [{ "const": "r", "title": "Red" }, { "const": "b", "title": "Blue" }] } });
        let cases = [
            (&age, "2", value(json!(2))),
            (&age, "0", None),
            (&age, "1.5", None),
            (&age, "leave", Some(Meaning::LeaveOut)),
            (&age, "decline", Some(Meaning::Decline)),
            (&colours, "Blue", value(json!(["b"]))),
            (&colours, "red, Blue", value(json!(["r", "b"]))),
            (&colours, "Green", None),
            (&json!({ "type": "boolean" }), "no", value(json!(false))),
            (&json!({ "type": "string", "enum": ["a"] }), "b", None),
            (&json!({ "type": "string", "maxLength": 3 }), "Ana", value(json!("Ana"))),
            (&json!({ "type": "string", "maxLength": 3 }), "Anna", None),
        ];
        for (schema, words, expected) in cases {
            assert_eq!(Field::new(schema, false).meaning_of(words), expected, "{schema} {words}");
        }
    }
}
