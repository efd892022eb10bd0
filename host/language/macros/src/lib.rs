//! `format!` fixes its text when it is compiled, and a translation is chosen later. So this gives each value separately.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::quote;

/// Takes a format string and then each positional argument in brackets. Gives an array with the name of each placeholder
/// and its formatted value. A positional one is named by its number.
#[proc_macro]
pub fn values(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let mut tokens = TokenStream::from(input).into_iter();
    let Some(template) = tokens.next().map(unwrapped) else { return quote!(compile_error!("no format string")).into() };
    let arguments: Vec<_> = tokens.collect();
    let mut names = Vec::new();
    let mut values = Vec::new();
    let mut next_position = 0;
    for placeholder in placeholders(&template.to_string()) {
        let (name, options) = placeholder.split_once(':').unwrap_or((placeholder, ""));
        let name = if name.is_empty() { next_position.to_string() } else { name.into() };
        next_position += usize::from(placeholder.is_empty() || placeholder.starts_with(':'));
        if names.contains(&name) {
            continue;
        }
        let value = match name.parse::<usize>().map(|position| arguments.get(position)) {
            Ok(Some(TokenTree::Group(argument))) => argument.stream(),
            Ok(_) => quote!(compile_error!("a placeholder has no argument")),
            Err(_) => TokenTree::from(Ident::new(&name, template.span())).into(),
        };
        let format = format!("{{:{options}}}");
        values.push(quote!((#name, &format_args!(#format, #value) as &dyn ::std::fmt::Display)));
        names.push(name);
    }
    if names.iter().filter(|name| name.parse::<usize>().is_ok()).count() < arguments.len() {
        return quote!(compile_error!("an argument has no placeholder")).into();
    }
    quote!([#(#values),*]).into()
}

/// What has passed through another macro is wrapped in invisible brackets.
fn unwrapped(token: TokenTree) -> TokenTree {
    match &token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            group.stream().into_iter().next().map_or(token.clone(), unwrapped)
        }
        _ => token,
    }
}

/// What stands between each pair of braces in a string's source.
fn placeholders(source: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut rest = source;
    while let Some((before, after)) = rest.split_once('{') {
        if let Some(after_escape) = after.strip_prefix('{') {
            rest = after_escape;
            continue;
        }
        let (inside, after) = after.split_once('}').unwrap_or((after, ""));
        if !before.ends_with("\\u") {
            found.push(inside);
        }
        rest = after;
    }
    found
}
