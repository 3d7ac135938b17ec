/** Internal. Writing and restoring checkpoints and savepoints. */
package io.slackwater.flink.snapshot;
