//! Makes a server's schema one that every model service takes: an object, with no alternatives at its top.

use serde_json::{Map, Value, json};

pub fn adapted(schema: Value) -> Value {
    let Value::Object(mut schema) = schema else { return json!({ "type": "object", "properties": {} }) };
    let mut properties =
        schema.remove("properties").and_then(|own| serde_json::from_value::<Map<_, _>>(own).ok()).unwrap_or_default();
    for keyword in ["anyOf", "oneOf", "allOf"] {
        for branch in schema
            .remove(keyword)
            .and_then(|branches| serde_json::from_value::<Vec<Value>>(branches).ok())
            .unwrap_or_default()
        {
            let named = branch["$ref"]
                .as_str()
                .and_then(|path| path.strip_prefix("#/")?.split_once('/'))
                .and_then(|(section, name)| schema.get(section)?.get(name));
            for (name, own) in named.unwrap_or(&branch)["properties"].as_object().into_iter().flatten() {
                let merged = match properties.remove(name).filter(|other| other != own) {
                    Some(other) => json!({ "anyOf": [other, own] }),
                    None => own.clone(),
                };
                properties.insert(name.clone(), merged);
            }
        }
    }
    schema.retain(|keyword, _| !["$schema", "not", "enum"].contains(&keyword.as_str()));
    schema.extend([("type".into(), json!("object")), ("properties".into(), properties.into())]);
    schema.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_fuzzed_schema_becomes_an_object() {
        let sample = r##"{"anyOf":[{"$ref":"#/$defs/a"},{"properties":{"b":1}},[]],"properties":{"b":{}},"$defs":{"a":{"properties":{"c":{}}}}}"##;
        crate::mutation::check_spoiled(&[sample], 5000, |text| {
            let Ok(schema) = serde_json::from_str(&text).map(adapted) else { return };
            assert!(schema["type"] == "object" && schema["properties"].is_object() && schema.get("anyOf").is_none());
        });
    }
}
