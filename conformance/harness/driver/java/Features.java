import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;

/** The options of the message features, as features.go describes them. */
final class Features {
    private static final int SUSPENSION_MILLIS = 20;

    private Features() {}

    static void configure(ClientConfig client, Talk.Options options) {
        if (options.heartbeatMillis > 0) {
            client.setHeartbeatBrokerInterval(options.heartbeatMillis);
        }
        if (options.heartbeatV2) {
            callNewer(client, "setUseHeartbeatV2", true);
        }
    }

    static void subscribe(DefaultMQPushConsumer push, String topic, Talk.Options options) throws MQClientException {
        push.setSuspendCurrentQueueTimeMillis(SUSPENSION_MILLIS);
        if (options.fromLast) {
            push.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET);
        }
        if (options.maxRetries > 0) {
            push.setMaxReconsumeTimes(options.maxRetries);
        }
        if (options.assigned) {
            callNewer(push, "setClientRebalance", false);
        }
        push.subscribe(topic, options.sql == null ? MessageSelector.byTag(options.tags) : MessageSelector.bySql(options.sql));
    }

    /** Gives the listener's verdict, and never returns for a message that it hangs on. */
    static boolean fails(MessageExt message, Talk.Options options) {
        boolean poison = "poison".equals(message.getTags());
        while (poison && options.hangs) {
            LockSupport.park();
        }
        return poison && message.getReconsumeTimes() < options.failures;
    }

    static boolean has(Object target, String name) {
        return Arrays.stream(target.getClass().getMethods()).anyMatch(method -> method.getName().equals(name));
    }

    /** Calls a method that 4.5.2 lacks and can do without. Returns null there. */
    static Object callIfPresent(Object target, String name, Object... args) {
        return has(target, name) ? callNewer(target, name, args) : null;
    }

    /** Calls a method that an older client lacks, and that this source therefore cannot name. */
    static Object callNewer(Object target, String name, Object... args) {
        for (Method method : target.getClass().getMethods()) {
            if (method.getName().equals(name) && method.getParameterCount() == args.length) {
                try {
                    return method.invoke(target, args);
                } catch (ReflectiveOperationException e) {
                    throw new IllegalStateException(name + " failed", e);
                }
            }
        }
        throw new UnsupportedOperationException("this client has no " + name);
    }
}
