//! The part of a sign-in that happens in a browser.

use std::sync::Arc;

use context_language::tr;
use url::Url;

use super::{Dialog, View, Wait};
use crate::net::callback::{Listener, open_browser};

/// `finish` gets the address that the browser ended on, whether it came by loopback or was pasted.
pub fn await_return(url: &Url, listener: Listener, finish: impl Fn(String) -> View + Send + Sync + 'static) -> View {
    open_browser(url);
    let finish = Arc::new(finish);
    let pasted = finish.clone();
    let question = tr!("If the browser is on another machine, paste the address that it ends on");
    let shortcut = Dialog::text(question, "", true, move |_, address| Ok(pasted(address)));
    let wait = Wait::new(tr!("Waiting for the browser"), listener.wait(), move |_, address| Ok(finish(address?)));
    View::text(tr!("Open this address to sign in:"))
        .and(View::link(url.to_string()))
        .and(View::Wait(Wait { shortcut: Some(shortcut), ..wait }))
}
