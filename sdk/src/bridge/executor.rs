//! Runs a bridge's futures on its one thread, and turns to the host whenever all of them wait.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures::channel::{mpsc, oneshot};
use futures::executor::{LocalPool, LocalSpawner};
use futures::task::LocalSpawnExt;
use futures::{FutureExt, StreamExt, future};

use super::Order;
use super::bindings::context::plugin::exchange::{self, Event, Ticket};
use crate::system::uptime_ms;

#[derive(Default)]
struct Reactor {
    spawner: Option<LocalSpawner>,
    /// Each with the uptime at which it is due.
    timers: Vec<(u64, oneshot::Sender<()>)>,
    listeners: HashMap<Ticket, mpsc::UnboundedSender<Event>>,
    /// Those that nobody has asked for yet, and those who wait for one.
    orders: Vec<Order>,
    takers: Vec<oneshot::Sender<()>>,
}

thread_local! {
    static REACTOR: RefCell<Reactor> = RefCell::default();
}

pub(super) fn block_on<T: 'static>(work: impl Future<Output = T> + 'static) -> T {
    let mut pool = LocalPool::new();
    let (done, mut result) = oneshot::channel();
    REACTOR.with_borrow_mut(|reactor| reactor.spawner = Some(pool.spawner()));
    spawn(work.map(|value| drop(done.send(value))));
    loop {
        pool.run_until_stalled();
        if let Ok(Some(value)) = result.try_recv() {
            return value;
        }
        REACTOR.with_borrow_mut(Reactor::turn);
    }
}

impl Reactor {
    fn turn(&mut self) {
        self.timers.retain(|(_, timer)| !timer.is_canceled());
        let timeout = self.timers.iter().map(|(due, _)| *due).min().map(|due| due.saturating_sub(uptime_ms()));
        match exchange::next(timeout) {
            Some(Event::Order(order)) => {
                self.orders.push(order);
                self.takers.clear();
            }
            Some(
                event @ (Event::Replied((ticket, _))
                | Event::Opened(ticket)
                | Event::Received((ticket, _))
                | Event::Closed((ticket, _))),
            ) => drop(self.listeners.get(&ticket).map(|listener| listener.unbounded_send(event))),
            None => {}
        }
        // Dropping a sender wakes its receiver.
        let now = uptime_ms();
        self.timers.retain(|(due, _)| *due > now);
    }
}

/// The events of one request or socket. Dropping it closes that.
pub(super) struct Listener {
    pub ticket: Ticket,
    events: mpsc::UnboundedReceiver<Event>,
}

impl Listener {
    pub fn to(ticket: Ticket) -> Self {
        let (sender, events) = mpsc::unbounded();
        REACTOR.with_borrow_mut(|reactor| reactor.listeners.insert(ticket, sender));
        Listener { ticket, events }
    }

    pub async fn next(&mut self) -> Option<Event> {
        self.events.next().await
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        REACTOR.with_borrow_mut(|reactor| reactor.listeners.remove(&self.ticket));
        exchange::close(self.ticket);
    }
}

/// Runs `work` beside the rest, until it or the bridge ends.
pub fn spawn(work: impl Future<Output = ()> + 'static) {
    REACTOR.with_borrow(|reactor| reactor.spawner.as_ref().map(|spawner| spawner.spawn_local(work)));
}

pub fn sleep(duration: Duration) -> impl Future<Output = ()> {
    let (timer, rung) = oneshot::channel();
    let due = uptime_ms().saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX));
    REACTOR.with_borrow_mut(|reactor| reactor.timers.push((due, timer)));
    rung.map(drop)
}

/// Waits until the host wants something done.
pub async fn next_order() -> Order {
    loop {
        let (taker, woken) = oneshot::channel();
        let order = REACTOR.with_borrow_mut(|reactor| {
            reactor.takers.push(taker);
            (!reactor.orders.is_empty()).then(|| reactor.orders.remove(0))
        });
        match order {
            Some(order) => return order,
            None => drop(woken.await),
        }
    }
}

/// Runs both, and gives the result of the first to end.
pub async fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    future::select(pin!(first), pin!(second)).await.factor_first().0
}
