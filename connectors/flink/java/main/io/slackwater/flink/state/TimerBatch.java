package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Page;
import io.slackwater.flink.bridge.Store;
import java.util.Arrays;
import org.apache.flink.core.memory.DataInputDeserializer;

/**
 * A copy of a queue's leading timers, in the store's order. Up to its last entry it is complete: a timer in that
 * stretch is in the queue exactly if it is here and not gone.
 */
final class TimerBatch {
    static final int MOST_TIMERS = 256;

    private final int[] starts = new int[MOST_TIMERS];
    private final int[] ends = new int[MOST_TIMERS];
    private final boolean[] isGone = new boolean[MOST_TIMERS];
    private byte[] bytes;
    private int size;
    /** The first entry that is not gone, or the size. */
    private int head;

    void fill(Page page) {
        bytes = page.bytes();
        size = 0;
        head = 0;
        for (int entry = Page.FIRST; page.has(entry); entry = page.end(entry), size++) {
            starts[size] = page.keyStart(entry);
            ends[size] = page.keyEnd(entry);
            isGone[size] = false;
        }
    }

    boolean isSpent() {
        return head == size;
    }

    /** How many entries the head has passed. */
    int passed() {
        return head;
    }

    /** Points at the first timer, after its group. */
    void readHead(DataInputDeserializer in) {
        int start = starts[head] + Store.GROUP_BYTES;
        in.setBuffer(bytes, start, ends[head] - start);
    }

    void removeHead() {
        remove(head);
    }

    /** Takes note of a stored key that was added, and says whether the queue may have lacked it. */
    boolean noteAdded(byte[] key, int length) {
        if (covers(key, length)) {
            int found = search(key, length);
            if (found >= 0 && !isGone[found]) {
                return false;
            }
            // What lies before it is still complete.
            size = found >= 0 ? found : -found - 1;
            head = Math.min(head, size);
        }
        return true;
    }

    /** Takes note of a stored key that was removed, and says whether the queue may have had it. */
    boolean noteRemoved(byte[] key, int length) {
        if (!covers(key, length)) {
            return true;
        }
        int found = search(key, length);
        if (found < 0 || isGone[found]) {
            return false;
        }
        remove(found);
        return true;
    }

    private void remove(int entry) {
        isGone[entry] = true;
        while (head < size && isGone[head]) {
            head++;
        }
    }

    private boolean covers(byte[] key, int length) {
        return size > 0 && compare(size - 1, key, length) >= 0;
    }

    /** As {@link Arrays#binarySearch}. */
    private int search(byte[] key, int length) {
        int low = 0;
        for (int high = size - 1; low <= high; ) {
            int middle = (low + high) >>> 1;
            int order = compare(middle, key, length);
            if (order == 0) {
                return middle;
            } else if (order < 0) {
                low = middle + 1;
            } else {
                high = middle - 1;
            }
        }
        return -low - 1;
    }

    private int compare(int entry, byte[] key, int length) {
        int afterGroup = starts[entry] + Store.GROUP_BYTES;
        int order = Arrays.compareUnsigned(bytes, afterGroup, ends[entry], key, Store.GROUP_BYTES, length);
        return order != 0 ? order : Arrays.compareUnsigned(bytes, starts[entry], afterGroup, key, 0, Store.GROUP_BYTES);
    }
}
