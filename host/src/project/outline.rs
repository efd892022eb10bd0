//! A source file's imports and declarations, by line.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use tree_sitter::Node;

use super::syntax;

/// Of an import, or of a list of exports.
const MOST_LIST_LINES: usize = 30;
const MOST_SIGNATURE_LINES: usize = 8;
/// Node kinds, over all the grammars.
const IMPORTS: &str = "use_declaration import_statement import_from_statement import_declaration package_clause package_declaration preproc_include";
const CONTAINERS: &str = "impl_item trait_item mod_item class_definition class_declaration abstract_class_declaration interface_declaration \
    enum_declaration record_declaration internal_module";
const LEAVES: &str = "function_item function_signature_item struct_item enum_item union_item type_item const_item static_item macro_definition \
    function_definition function_declaration generator_function_declaration function_signature method_definition method_declaration \
    method_signature abstract_method_signature constructor_declaration type_alias_declaration type_spec const_spec var_spec \
    variable_declarator type_definition declaration struct_specifier enum_specifier preproc_def preproc_function_def assignment";
/// What declarations may lie in without being local.
const WRAPPERS: &str = "source_file module program translation_unit declaration_list block class_body interface_body enum_body \
    enum_body_declarations decorated_definition export_statement lexical_declaration variable_declaration type_declaration const_declaration \
    var_declaration var_spec_list field_declaration preproc_if preproc_ifdef preproc_else expression_statement ambient_declaration statement_block";

pub struct Declaration {
    /// Empty for an import.
    pub name: String,
    /// From 0, up to where its body starts.
    pub lines: Range<usize>,
    /// In how many other declarations it lies.
    pub depth: usize,
}

#[derive(Default)]
pub struct Outline {
    pub declarations: Vec<Declaration>,
    /// Every identifier in the file, if they were asked for.
    pub names: HashSet<String>,
}

/// `None` for a language that we do not know, or a file with nothing to outline.
pub fn of(path: &Path, text: &str, with_names: bool) -> Option<Outline> {
    let tree = syntax::parse(path, text)?;
    let mut outline = Outline::default();
    let mut pending = vec![(tree.root_node(), 0)];
    while let Some((node, depth)) = pending.pop() {
        let is = |kinds: &str| kinds.split_ascii_whitespace().any(|kind| kind == node.kind());
        let start = node.start_position().row;
        if is(IMPORTS) {
            outline.declarations.push(Declaration {
                name: String::new(),
                lines: start
                    ..(node.end_position().row + usize::from(node.end_position().column > 0))
                        .min(start + MOST_LIST_LINES),
                depth,
            });
        } else if is("assignment_expression") {
            // This is how CommonJS exports, and how older JavaScript adds methods.
            let is_list = node.child_by_field_name("right").is_some_and(|value| value.kind() == "object");
            let end = if is_list { node.end_position().row.min(start + MOST_LIST_LINES) } else { start };
            outline.declarations.push(Declaration { name: name_of(node, text), lines: start..end + 1, depth });
        } else if is(CONTAINERS) || is(LEAVES) {
            let body = node
                .child_by_field_name("body")
                .or_else(|| node.child_by_field_name("value")?.child_by_field_name("body"));
            // Python's body starts on a line of its own, and a brace is on the signature's last.
            let end = body.map_or(start, |body| {
                body.prev_sibling()
                    .filter(|_| !text[body.byte_range()].starts_with('{'))
                    .map_or(body.start_position().row, |colon| colon.end_position().row)
            });
            outline.declarations.push(Declaration {
                name: name_of(node, text),
                lines: start..end.clamp(start, start + MOST_SIGNATURE_LINES) + 1,
                depth,
            });
            pending.extend(body.filter(|_| is(CONTAINERS)).map(|body| (body, depth + 1)));
        } else if let Some(body) = body_called_at_once(node) {
            pending.push((body, depth));
        } else if is(WRAPPERS) || node.is_error() {
            pending.extend(node.named_children(&mut node.walk()).map(|child| (child, depth)));
        }
    }
    outline.declarations.sort_by_key(|declaration| declaration.lines.start);
    if with_names {
        let words: HashSet<_> =
            text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() > 2).collect();
        outline.names = words.into_iter().map(Into::into).collect();
    }
    Some(outline).filter(|outline| !outline.declarations.is_empty())
}

/// Older JavaScript wraps a whole file in `(function () { … })()`.
fn body_called_at_once(node: Node) -> Option<Node> {
    let call = without_parentheses(node).filter(|call| call.kind() == "call_expression")?;
    without_parentheses(call.child_by_field_name("function")?)?.child_by_field_name("body")
}

fn without_parentheses(node: Node) -> Option<Node> {
    if node.kind() == "parenthesized_expression" { node.named_child(0) } else { Some(node) }
}

/// In C, the name lies at the bottom of a chain of declarators.
fn name_of(mut node: Node, text: &str) -> String {
    while let Some(inner) =
        ["name", "declarator", "left", "property", "type"].iter().find_map(|field| node.child_by_field_name(field))
    {
        node = inner;
    }
    text[node.byte_range()].chars().take(80).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_that_is_one_function_call_has_an_outline() {
        for text in ["(function () {\nfunction cors() {}\n}());", "(() => {\nfunction cors() {}\n})();"] {
            let outline = super::of("index.js".as_ref(), text, false).unwrap();
            assert_eq!(outline.declarations[0].name, "cors");
        }
    }
}
