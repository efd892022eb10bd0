//! Puts the session's questions to the editor.

use agent_client_protocol_schema::v1::{
    CreateElicitationResponse, ElicitationAction, ElicitationContentValue, PermissionOption, PermissionOptionKind,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, SessionId, ToolCallUpdate,
    ToolCallUpdateFields,
};
use context_language::tr;
use futures_util::future::{BoxFuture, FutureExt};
use serde_json::json;

use super::peer::Peer;
use super::tool_calls::{diffs, fenced, kind, place, title};
use crate::conversation::{Answer, ConsentQuestion, Inquiry};
use crate::tools::Workspace;

/// Where a question goes.
pub struct Asking<'a> {
    pub peer: &'a Peer,
    pub session: &'a SessionId,
    /// The tool call under which the editor shows it.
    pub call_id: String,
    /// The label of the worker that asks, if one does.
    pub asker: Option<String>,
}

/// One of the answers on offer.
struct Offer {
    label: String,
    kind: PermissionOptionKind,
    answer: Answer,
}

impl Asking<'_> {
    fn with_asker(&self, words: &str) -> String {
        self.asker.as_ref().map_or(words.into(), |asker| tr!("{asker} asks: {words}"))
    }

    pub fn consent(self, question: &ConsentQuestion, workspace: &Workspace) -> BoxFuture<'static, Answer> {
        // The title is cut short, and the user must see all that they allow.
        let mut words = vec![tr!("This {}.", question.reason), question.subject.clone()];
        words.extend(question.stated_purpose());
        let mut content = vec![fenced("", &words.join("\n")).into()];
        content.extend(
            question.diff.iter().flat_map(|hunks| diffs(hunks, &question.subject, |name| place(workspace, name)).0),
        );
        let title = self.with_asker(&title(&question.tool, &question.subject));
        let fields = ToolCallUpdateFields::new().title(title).kind(kind(&question.tool)).content(content);
        let mut offers =
            vec![Offer { label: tr!("Allow"), kind: PermissionOptionKind::AllowOnce, answer: Answer::Once }];
        offers.extend(question.rule.iter().map(|rule| Offer {
            label: tr!("Always allow {rule} in this project"),
            kind: PermissionOptionKind::AllowAlways,
            answer: Answer::Always,
        }));
        self.choose(fields, offers, &tr!("Refuse"))
    }

    /// An editor with no forms can only choose among the options.
    pub fn inquiry_as_choice(self, inquiry: &Inquiry) -> BoxFuture<'static, Answer> {
        let title = self.with_asker(inquiry.text.lines().next().unwrap_or_default());
        let fields = ToolCallUpdateFields::new().title(title).content(vec![fenced("", &inquiry.in_lines()).into()]);
        let offers = inquiry.options.iter().map(|option| Offer {
            label: option.label.clone(),
            kind: PermissionOptionKind::AllowOnce,
            answer: Answer::Reply(option.label.clone()),
        });
        self.choose(fields, offers.collect(), &tr!("Answer in my next message"))
    }

    pub fn inquiry_as_form(self, inquiry: &Inquiry) -> BoxFuture<'static, Answer> {
        let field = json!({ "type": "string", "title": tr!("Answer"), "description": inquiry.how_to_answer().shown() });
        let request = json!({
            "mode": "form",
            "sessionId": self.session,
            "message": self.with_asker(&inquiry.in_lines()),
            "requestedSchema": { "type": "object", "properties": { "answer": field }, "required": ["answer"] },
        });
        let response = self.peer.request::<CreateElicitationResponse>("elicitation/create", request);
        let words = |response: CreateElicitationResponse| {
            let ElicitationAction::Accept(accepted) = response.action else { return None };
            let ElicitationContentValue::String(words) = accepted.content?.remove("answer")? else { return None };
            Some(words)
        };
        response.map(move |response| response.and_then(words).map_or(Answer::No(None), Answer::Reply)).boxed()
    }

    /// Whatever is not one of the offers is a no.
    fn choose(self, fields: ToolCallUpdateFields, mut offers: Vec<Offer>, refusal: &str) -> BoxFuture<'static, Answer> {
        offers.push(Offer { label: refusal.into(), kind: PermissionOptionKind::RejectOnce, answer: Answer::No(None) });
        let options = offers
            .iter()
            .enumerate()
            .map(|(index, offer)| PermissionOption::new(index.to_string(), &offer.label, offer.kind));
        let call = ToolCallUpdate::new(self.call_id, fields);
        let request = RequestPermissionRequest::new(self.session.clone(), call, options.collect());
        let response = self.peer.request::<RequestPermissionResponse>("session/request_permission", json!(request));
        let chosen = move |response: RequestPermissionResponse| {
            let RequestPermissionOutcome::Selected(selected) = response.outcome else { return None };
            offers.into_iter().nth(selected.option_id.to_string().parse().ok()?).map(|offer| offer.answer)
        };
        response.map(|response| response.and_then(chosen).unwrap_or(Answer::No(None))).boxed()
    }
}
