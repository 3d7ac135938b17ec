package io.slackwater.flink.keyed;

import java.util.Random;

/** Something in the backends, and a model of it in plain collections. */
interface Mirror {
    /** Does one random thing to both, and compares what it reads. */
    void step(Random random) throws Exception;

    /** Compares everything. */
    void check() throws Exception;

    /** Returns what puts the model back to how it is now, for subtasks that have just been started. */
    Runnable save();
}
