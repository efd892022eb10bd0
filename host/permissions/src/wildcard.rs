//! Patterns in which `*` is the only special character.

/// Whether `pattern` covers all of `text`, where each `*` stands for any run of characters.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let Some(mut rest) = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else { return false };
    for piece in middle.split('*') {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

/// As [`matches`], but a lone `*` at the end also stands for nothing, so `ls *` and `ls:*` cover `ls`.
pub fn matches_words(pattern: &str, text: &str) -> bool {
    match pattern.strip_suffix(" *").or_else(|| pattern.strip_suffix(":*")) {
        Some(start) if !start.contains('*') && start == text => true,
        Some(start) => matches(&format!("{start} *"), text),
        None => matches(pattern, text),
    }
}

/// Whether a pattern such as `*.example.com` covers a host. Any other `*` stays within one label, so that
/// `example.*` cannot cover `example.evil.com`.
pub fn matches_host(pattern: &str, host: &str) -> bool {
    let pattern = pattern.trim_end_matches('.').to_lowercase();
    let host = host.trim_end_matches('.').to_lowercase();
    if pattern == "*" {
        return true;
    }
    let labels: Vec<_> = host.rsplit('.').collect();
    let parent = pattern.strip_prefix("*.");
    let wanted: Vec<_> = parent.unwrap_or(&pattern).rsplit('.').collect();
    let has_right_length = if parent.is_some() { labels.len() > wanted.len() } else { labels.len() == wanted.len() };
    has_right_length && wanted.iter().zip(labels).all(|(wanted, label)| matches(wanted, label))
}
