//! What a user can do once to get the full sandbox, on a machine that refuses it.

use std::path::Path;

use context_language::{Message, message};

/// Ubuntu has had this switched on since 24.04.
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE_FILE: &str = "/etc/apparmor.d/context-code";

/// Gives `None` on a system that has no namespaces.
pub fn how_to_allow_namespaces() -> Option<Message> {
    cfg!(target_os = "linux").then(step_for_linux)
}

fn step_for_linux() -> Message {
    let is_apparmor = std::fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|value| value.trim() == "1");
    match std::env::current_exe() {
        Ok(program) if is_apparmor => apparmor_step(&program),
        _ => message!(
            "For the full sandbox, allow user namespaces. In a container, start it with a profile that permits them. \
              Elsewhere, see that the sysctl user.max_user_namespaces is above 0."
        ),
    }
}

/// The profile has the form that Ubuntu ships for browsers. It lets this one program make user namespaces.
fn apparmor_step(program: &Path) -> Message {
    let mut name = String::new();
    for c in program.to_string_lossy().chars() {
        if "\\\"*?[]{}^".contains(c) {
            name.push('\\');
        }
        name.push(c);
    }
    let profile = format!("abi <abi/4.0>, profile context-code \"{name}\" flags=(unconfined) {{ userns, }}");
    let quoted = shlex::try_quote(&profile).unwrap_or_default();
    let advice =
        message!("AppArmor keeps this program from making user namespaces. For the full sandbox, run these once:");
    let commands = format!("printf '%s\\n' {quoted} | sudo tee {PROFILE_FILE}\nsudo apparmor_parser -r {PROFILE_FILE}");
    message!("{advice}\n{commands}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_names_this_program_alone_whatever_its_path() {
        let step = apparmor_step("/home/o'neil/my [tools]/context".as_ref());
        let words = shlex::split(step.english().lines().nth(1).unwrap()).unwrap();
        let profile =
            r#"abi <abi/4.0>, profile context-code "/home/o'neil/my \[tools\]/context" flags=(unconfined) { userns, }"#;
        assert_eq!(words, ["printf", "%s\\n", profile, "|", "sudo", "tee", PROFILE_FILE]);
    }
}
