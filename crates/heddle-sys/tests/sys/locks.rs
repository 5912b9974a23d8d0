use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use heddle_sys::sync::{Event, Mutex};

/// Runs `work` on four threads. A lost wake-up fails the test instead of hanging it.
fn on_four_threads(work: impl Fn(usize) + Send + Sync + 'static) {
    let (work, (done, finished)) = (Arc::new(work), mpsc::channel());
    for number in 0..4 {
        let (work, done) = (work.clone(), done.clone());
        thread::spawn(move || {
            work(number);
            done.send(())
        });
    }
    drop(done);
    (0..4).for_each(|_| finished.recv_timeout(Duration::from_secs(120)).unwrap());
}

#[test]
fn the_mutex_excludes_and_wakes_every_sleeper() {
    static COUNT: Mutex<usize> = Mutex::new(0);
    on_four_threads(|_| {
        for _ in 0..50 {
            let mut count = COUNT.lock();
            assert!(COUNT.raw().is_mine() && COUNT.try_lock().is_none());
            let seen = *count;
            thread::sleep(Duration::from_micros(20));
            *count = seen + 1;
            count.unlocked(|| assert!(!COUNT.raw().is_mine()));
        }
    });
    assert_eq!(*COUNT.lock(), 200);
}

#[test]
fn an_event_wakes_all_who_wait() {
    static TURN: Mutex<usize> = Mutex::new(0);
    static CHANGED: Event = Event::new();
    on_four_threads(|number| {
        for _ in 0..25 {
            let mut turn = TURN.lock();
            while *turn % 4 != number {
                CHANGED.wait(&mut turn, Duration::from_secs(3600));
            }
            *turn += 1;
            CHANGED.notify_all();
        }
    });
    assert_eq!(*TURN.lock(), 100);
}
