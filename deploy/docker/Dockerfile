# image.sh makes the context. BASE needs bash and the core utilities, and for the full
# image Java; nothing is installed on it.
ARG BASE
FROM ${BASE} AS server
# Apache's home is named after its version, and people mount files into it.
ARG ROCKETMQ_VERSION=5.5.0
ENV ROCKETMQ_VERSION=${ROCKETMQ_VERSION} ROCKETMQ_HOME=/home/rocketmq/rocketmq-${ROCKETMQ_VERSION}
# Under `sh -c ./mqbroker`, Debian's dash would stay process 1, and never pass SIGTERM on.
# A new volume takes the owner of the folder that it covers.
RUN ln -sf "$(command -v bash)" /bin/sh \
 && echo 'rocketmq:x:3000:3000::/home/rocketmq:/bin/bash' >>/etc/passwd \
 && echo 'rocketmq:x:3000:' >>/etc/group \
 && mkdir -p /home/rocketmq/store /home/rocketmq/logs \
 && chown -R 3000:3000 /home/rocketmq
COPY --chown=3000:3000 home/ ${ROCKETMQ_HOME}/
ENV PATH=${PATH}:${ROCKETMQ_HOME}/bin
EXPOSE 8080 8081 9876 9878 10909 10911 10912
USER 3000:3000
WORKDIR ${ROCKETMQ_HOME}/bin
ENTRYPOINT ["./docker-entrypoint.sh"]
CMD ["dummy"]

# Apache's operator mounts under /root, and leaves the choice of user to the image.
FROM server AS operator
USER 0:0
