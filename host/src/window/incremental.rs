//! Builds the requests of one conversation so that each holds only the messages that its provider has yet to settle.

use std::sync::{Arc, Mutex};

use super::history::{Shape, request_from};
use crate::conversation::{Role, lock};
use crate::plugins::{EncodedHistory, chat};
use crate::providers::Model;
use crate::store::Conversation;

#[derive(Default)]
pub struct IncrementalRequests {
    /// The settled messages. They hold only for this model, and for a history of this shape.
    encoded: Arc<Mutex<EncodedHistory>>,
    made_for: Option<(Arc<Model>, Shape)>,
    /// The position in the history of the first message that is not settled.
    first_unsettled: usize,
    /// The position at which each message of the latest request begins.
    positions: Vec<usize>,
}

impl IncrementalRequests {
    /// Gives the next request, and the encoding of the messages that it leaves out.
    pub fn next(
        &mut self,
        conversation: &Conversation,
        model: &Arc<Model>,
        model_info: chat::ModelInfo,
    ) -> (chat::Request, Arc<Mutex<EncodedHistory>>) {
        let shape = Shape::of(conversation);
        let still_holds = self
            .made_for
            .as_ref()
            .is_some_and(|(old_model, old_shape)| Arc::ptr_eq(old_model, model) && *old_shape == shape);
        if still_holds && model.account.manifest().spec.incremental {
            self.take_offer(conversation);
        } else {
            *self = IncrementalRequests { made_for: Some((model.clone(), shape)), ..Self::default() };
        }
        let (request, positions) = request_from(self.first_unsettled, conversation, model, model_info);
        self.positions = positions;
        (request, self.encoded.clone())
    }

    /// A request can start at any reply of the model, as nothing after that refers to a call before it.
    fn take_offer(&mut self, conversation: &Conversation) {
        let mut encoded = lock(&self.encoded);
        let offered = encoded.offered_messages().and_then(|count| self.positions.get(count).copied());
        let accepted = offered.filter(|&position| conversation.messages()[position].role == Role::Assistant);
        encoded.settle(accepted.is_some());
        self.first_unsettled = accepted.unwrap_or(self.first_unsettled);
    }
}
