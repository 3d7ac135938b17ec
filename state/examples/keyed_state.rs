//! The five kinds of keyed state in a small shop, and what survives a restart.

use std::error::Error;
use std::time::Duration;

use slackwater_state::{Aggregator, Backend, StateSpec, Ttl};

struct Mean;

impl Aggregator for Mean {
    type Input = u32;
    type Accumulator = (u32, u32);
    type Output = u32;

    fn create(&self) -> (u32, u32) {
        (0, 0)
    }

    fn add(&self, so_far: &mut (u32, u32), price: &u32) {
        self.merge(so_far, (*price, 1));
    }

    fn merge(&self, (sum, count): &mut (u32, u32), other: (u32, u32)) {
        (*sum, *count) = (*sum + other.0, *count + other.1);
    }

    fn finish(&self, (sum, count): (u32, u32)) -> u32 {
        sum / count
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let mut shop = Backend::open(&dir)?;
    let backend = &mut shop;
    let minute = Ttl::event_time(Duration::from_secs(60));
    let orders = backend.value::<String, u64>("orders")?;
    let recent = backend.list::<String, String>(StateSpec::new("recent").ttl(minute))?;
    let prices = backend.map::<String, i64, u32>("prices by time")?;
    let dearest = backend.reducing::<String, u32>("dearest", u32::max)?;
    let mean = backend.aggregating::<String, _>("mean", Mean)?;

    let sales = [(1_000, "ada", "tea", 4), (2_000, "bob", "jam", 3), (50_000, "ada", "pot", 20)];
    for (time, customer, item, price) in sales {
        orders.update(backend, customer, |count| count.unwrap_or(0) + 1)?;
        recent.at(time).push(backend, customer, item)?;
        prices.put(backend, customer, &time, &price)?;
        dearest.add(backend, customer, price)?;
        mean.add(backend, customer, &price)?;
    }
    backend.advance_watermark(70_000)?;
    assert_eq!(recent.get(backend, "ada")?, ["pot"]);
    assert_eq!(prices.entries(backend, "ada", ..10_000)?, [(1_000, 4)]);
    assert_eq!((dearest.get(backend, "ada")?, mean.get(backend, "ada")?), (Some(20), Some(12)));

    backend.checkpoint()?.wait()?;
    orders.put(backend, "ada", &99)?;
    shop.close()?;

    let backend = &mut Backend::open(&dir)?;
    let count = backend.value::<String, u64>("orders")?.get(backend, "ada")?;
    assert_eq!(count, Some(2), "reopening gives exactly the last checkpoint");
    println!("ada has 2 orders at a mean price of 12, and only the pot is recent");
    Ok(())
}
