//! Runs the crate rocketmq for the tests. sdk.go describes the requests.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::{engine::general_purpose::STANDARD, Engine};
use rocketmq::conf::{ClientOption, ProducerOption, SimpleConsumerOption};
use rocketmq::model::common::{FilterExpression, FilterType};
use rocketmq::model::message::{Message, MessageBuilder, MessageView};
use rocketmq::model::transaction::{Transaction, TransactionResolution};
use rocketmq::{Producer, SimpleConsumer};
use serde_json::{json, Value};
use tokio::sync::{mpsc, oneshot};

type Outcome<T = Value> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The requests for one client, each with the way to answer it.
type Inbox = mpsc::UnboundedReceiver<(Value, oneshot::Sender<Outcome>)>;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

fn seconds(value: &Value) -> Duration {
    Duration::from_secs(value.as_u64().unwrap_or(0))
}

fn configuration(request: &Value) -> ClientOption {
    let mut option = ClientOption::default();
    option.set_access_url(text(&request["endpoint"]));
    option.set_timeout(Duration::from_secs(30));
    if let Some(key) = request["accessKey"].as_str() {
        option.set_access_key(key);
        option.set_secret_key(text(&request["secretKey"]));
    }
    option
}

fn build(sent: &Value, transactional: bool) -> Outcome<impl Message> {
    let mut builder = MessageBuilder::builder()
        .set_topic(text(&sent["topic"]))
        .set_body(STANDARD.decode(text(&sent["body"]))?);
    if let Some(keys) = sent["keys"].as_array() {
        builder = builder.set_keys(keys.iter().map(text).collect());
    }
    if let Some(properties) = sent["properties"].as_object() {
        builder = builder.set_properties(properties.iter().map(|(name, value)| (name, text(value))).collect());
    }
    if let Some(tag) = sent["tag"].as_str() {
        builder = builder.set_tag(tag);
    }
    if let Some(group) = sent["group"].as_str() {
        builder = builder.set_message_group(group);
    }
    if let Some(time) = sent["deliverAt"].as_i64() {
        builder = builder.set_delivery_timestamp(time);
    }
    if transactional {
        builder = builder.enable_transaction();
    }
    Ok(builder.build()?)
}

fn describe(view: &MessageView) -> Value {
    json!({
        "message": {
            "topic": view.topic(), "tag": view.tag(), "keys": view.keys(), "properties": view.properties(),
            "body": STANDARD.encode(view.body()), "group": view.message_group(), "deliverAt": view.delivery_timestamp(),
        },
        "receipt": {"id": view.message_id()},
        "retries": view.delivery_attempt() - 1,
        "deliveredAt": SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64,
    })
}

async fn start_producer(request: &Value, seen: Arc<Mutex<Vec<Value>>>) -> Outcome<Producer> {
    let mut option = ProducerOption::default();
    option.set_topics(vec![text(&request["topic"])]);
    let outcome = text(&request["producer"]["check"]).to_owned();
    let check = move |_, view: MessageView| {
        seen.lock().unwrap().push(describe(&view));
        match outcome.as_str() {
            "commit" => TransactionResolution::COMMIT,
            "rollback" => TransactionResolution::ROLLBACK,
            _ => TransactionResolution::UNKNOWN,
        }
    };
    let mut producer = Producer::new_transaction_producer(option, configuration(request), Box::new(check))?;
    producer.start().await?;
    Ok(producer)
}

async fn produce(first: Value, started: oneshot::Sender<Outcome>, mut inbox: Inbox) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let producer = match start_producer(&first, seen.clone()).await {
        Ok(producer) => producer,
        Err(error) => return drop(started.send(Err(error))),
    };
    let _ = started.send(Ok(json!({})));
    let mut transactions = HashMap::new();
    while let Some((request, answer)) = inbox.recv().await {
        if request["op"] == "close" {
            return drop(answer.send(producer.shutdown().await.map(|()| json!({})).map_err(Into::into)));
        }
        let outcome = async {
            match text(&request["op"]) {
                "take" => Ok(json!({"messages": std::mem::take(&mut *seen.lock().unwrap())})),
                "send" => {
                    let messages = request["messages"].as_array().ok_or("no messages")?;
                    let messages = messages.iter().map(|sent| build(sent, false)).collect::<Outcome<_>>()?;
                    let receipts = producer.batch_send(messages).await?;
                    let ids: Vec<_> = receipts.iter().map(|receipt| receipt.message_id()).collect();
                    Ok(json!({"receipt": {"id": ids.join(",")}}))
                }
                "begin" => {
                    let transaction = producer.send_transaction_message(build(&request["messages"][0], true)?).await?;
                    let id = transaction.message_id().to_owned();
                    transactions.insert(id.clone(), transaction);
                    Ok(json!({"receipt": {"id": id}}))
                }
                "end" => {
                    let transaction = transactions.remove(text(&request["key"])).ok_or("no such transaction")?;
                    match text(&request["outcome"]) {
                        "commit" => transaction.commit().await?,
                        _ => transaction.rollback().await?,
                    }
                    Ok(json!({}))
                }
                other => Err(format!("no operation {other}").into()),
            }
        };
        let _ = answer.send(outcome.await);
    }
}

async fn start_consumer(request: &Value) -> Outcome<SimpleConsumer> {
    let mut option = SimpleConsumerOption::default();
    option.set_consumer_group(text(&request["consumer"]["group"]));
    option.set_topics(vec![text(&request["topic"])]);
    let mut client = configuration(request);
    client.set_long_polling_timeout(seconds(&request["consumer"]["awaitSeconds"]));
    let mut consumer = SimpleConsumer::new(option, client)?;
    consumer.start().await?;
    Ok(consumer)
}

async fn consume(first: Value, started: oneshot::Sender<Outcome>, mut inbox: Inbox) {
    let consumer = match start_consumer(&first).await {
        Ok(consumer) => consumer,
        Err(error) => return drop(started.send(Err(error))),
    };
    let _ = started.send(Ok(json!({})));
    let filter = match first["consumer"]["sql"].as_str() {
        Some(sql) => FilterExpression::new(FilterType::Sql, sql),
        None => FilterExpression::new(FilterType::Tag, first["consumer"]["tags"].as_str().unwrap_or("*")),
    };
    let mut views = HashMap::new();
    while let Some((request, answer)) = inbox.recv().await {
        if request["op"] == "close" {
            return drop(answer.send(consumer.shutdown().await.map(|()| json!({})).map_err(Into::into)));
        }
        let outcome = async {
            match text(&request["op"]) {
                "receive" => {
                    let max = request["max"].as_i64().unwrap_or(0) as i32;
                    let invisible = seconds(&request["invisibleSeconds"]);
                    let received = consumer.receive_with(text(&first["topic"]), &filter, max, invisible).await?;
                    let messages: Vec<_> = received.iter().map(describe).collect();
                    views.extend(received.into_iter().map(|view| (view.message_id().to_owned(), view)));
                    Ok(json!({"messages": messages}))
                }
                "ack" => {
                    consumer.ack(views.get(text(&request["key"])).ok_or("no such message")?).await?;
                    Ok(json!({}))
                }
                other => Err(format!("no operation {other}").into()),
            }
        };
        let _ = answer.send(outcome.await);
    }
}

fn main() -> Outcome<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let socket = TcpStream::connect(std::env::args().nth(1).ok_or("no address")?)?;
    println!("driver ready");
    let out = Arc::new(Mutex::new(socket.try_clone()?));
    // Each client is a task that answers its requests in turn.
    let mut clients = HashMap::new();
    for line in BufReader::new(socket).lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let (id, handle) = (request["id"].clone(), text(&request["handle"]).to_owned());
        let (answer, outcome) = oneshot::channel();
        if let Some(client) = clients.get(&handle) {
            let _ = mpsc::UnboundedSender::send(client, (request, answer));
        } else {
            let (client, inbox) = mpsc::unbounded_channel();
            clients.insert(handle, client);
            if request["op"] == "producer" {
                runtime.spawn(produce(request, answer, inbox));
            } else {
                runtime.spawn(consume(request, answer, inbox));
            }
        }
        let out = out.clone();
        runtime.spawn(async move {
            let outcome = outcome.await.unwrap_or_else(|_| Err("the client has ended".into()));
            let mut reply = outcome.unwrap_or_else(|error| json!({"error": format!("{error:?}")}));
            reply["id"] = id;
            let _ = out.lock().unwrap().write_all(format!("{reply}\n").as_bytes());
        });
    }
    std::process::exit(0)
}
