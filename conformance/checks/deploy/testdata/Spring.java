package example;

import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.stereotype.Service;

/** Sends to a topic that does not exist yet, and waits for its listener to get the message. */
@SpringBootApplication
public class Spring {
    private static final CompletableFuture<String> RECEIVED = new CompletableFuture<>();

    @Service
    @RocketMQMessageListener(topic = "greetings", consumerGroup = "readers")
    public static class Listener implements RocketMQListener<String> {
        @Override
        public void onMessage(String text) {
            RECEIVED.complete(text);
        }
    }

    public static void main(String[] args) {
        try {
            SpringApplication.run(Spring.class, args).getBean(RocketMQTemplate.class).syncSend("greetings", "hello", 30_000);
            System.out.println("received " + RECEIVED.get());
        } catch (Exception e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }
}
