package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Plan;
import io.slackwater.flink.testing.Test;
import java.nio.file.Path;

/** Seeded histories. Flink's backends run them too, so the model's answers are theirs. */
final class HistoryTest {
    @Test
    static void randomOperationsMatchTheModel(Path folder) throws Exception {
        Plan.forSeeds(12, seed -> History.run(folder, seed, Plan.QUICK ? 25 : 50, Plan.BACKEND));
    }

    @Test
    static void savepointsCarryEverythingToRocksDbAndBack(Path folder) throws Exception {
        Plan.forSeeds(4, seed -> History.run(folder, seed, 30, "rocksdb", Plan.BACKEND));
    }

    @Test(slow = true)
    static void savepointsCarryEverythingToHashMapAndBack(Path folder) throws Exception {
        Plan.forSeeds(3, seed -> History.run(folder, seed, 30, Plan.BACKEND, "hashmap"));
    }
}
