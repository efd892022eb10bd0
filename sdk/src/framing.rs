//! Cuts a byte stream into events, wherever its chunks happen to end.

use crate::Error;

/// How a service delimits the events of a stream.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// Server-sent events. Only `data` is passed on, as services repeat the event's name in it.
    Sse,
    /// One JSON document a line.
    Lines,
}

/// A way to cut a stream into events.
pub trait Frames {
    /// Calls `on_event` with each event that `chunk` completes.
    fn feed(&mut self, chunk: &[u8], on_event: &mut impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error>;

    fn is_inside_event(&self) -> bool;

    /// What the stream left undelimited at its end.
    fn remainder(self) -> Vec<u8>;
}

impl Frames for Framer {
    fn feed(&mut self, chunk: &[u8], on_event: &mut impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        Framer::feed(self, chunk, on_event)
    }

    fn is_inside_event(&self) -> bool {
        !self.line.is_empty() || !self.data.is_empty()
    }

    fn remainder(self) -> Vec<u8> {
        Framer::remainder(self)
    }
}

/// Holds the unfinished end of a stream between chunks.
pub struct Framer {
    framing: Framing,
    line: Vec<u8>,
    data: Vec<u8>,
}

impl Framer {
    pub fn new(framing: Framing) -> Self {
        Framer { framing, line: Vec::new(), data: Vec::new() }
    }

    /// Calls `on_event` with each event that `chunk` completes.
    pub fn feed<E>(&mut self, mut chunk: &[u8], on_event: &mut impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            if self.line.is_empty() {
                self.take_line(&chunk[..end], on_event)?;
            } else {
                let mut line = std::mem::take(&mut self.line);
                line.extend_from_slice(&chunk[..end]);
                self.take_line(&line, on_event)?;
            }
            chunk = &chunk[end + 1..];
        }
        self.line.extend_from_slice(chunk);
        Ok(())
    }

    /// What the stream left undelimited at its end: a last event, or a piece of one.
    pub fn remainder(mut self) -> Vec<u8> {
        if !self.data.is_empty() || self.line.starts_with(b"data:") {
            let line = std::mem::take(&mut self.line);
            self.append_data(&line);
            return self.data;
        }
        self.line
    }

    fn take_line<E>(&mut self, line: &[u8], on_event: &mut impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        match (self.framing, line.is_empty()) {
            (Framing::Lines, false) => on_event(line)?,
            (Framing::Sse, false) => self.append_data(line),
            (Framing::Sse, true) if !self.data.is_empty() => {
                on_event(&self.data)?;
                self.data.clear();
            }
            (_, true) => {}
        }
        Ok(())
    }

    fn append_data(&mut self, line: &[u8]) {
        // A gateway may answer with a bare JSON error and a status of 200.
        let bare_json = || line.starts_with(b"{").then_some(line);
        if let Some(value) = line.strip_prefix(b"data:").or_else(bare_json) {
            if !self.data.is_empty() {
                self.data.push(b'\n');
            }
            self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(framing: Framing, stream: &str, mut chunk_size: impl FnMut() -> usize) -> Vec<String> {
        let mut framer = Framer::new(framing);
        let mut found = Vec::new();
        let mut rest = stream.as_bytes();
        while !rest.is_empty() {
            let (chunk, tail) = rest.split_at(chunk_size().min(rest.len()));
            framer.feed(chunk, &mut |event| String::from_utf8(event.to_vec()).map(|event| found.push(event))).unwrap();
            rest = tail;
        }
        found.push(String::from_utf8(framer.remainder()).unwrap());
        found
    }

    #[test]
    fn events_are_the_same_wherever_chunks_end() {
        let sse = ": ping\r\nevent: a\r\ndata: año\r\n\r\n\ndata:one\ndata:  two\nid: 3\n\ndata: last";
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            assert_eq!(events(Framing::Sse, sse, || random.usize(1..20)), ["año", "one\n two", "last"]);
            assert_eq!(events(Framing::Lines, "€1\r\n\n2\n3", || random.usize(1..5)), ["€1", "2", "3"]);
        }
    }
}
