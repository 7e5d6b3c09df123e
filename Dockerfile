FROM python:3.12-slim AS build
RUN python -m venv /opt/runscore
WORKDIR /source
COPY requirements/runtime.txt requirements/
RUN /opt/runscore/bin/pip install --no-cache-dir --requirement requirements/runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY cli cli
COPY libs libs
COPY services services
RUN /opt/runscore/bin/pip install --no-cache-dir --no-deps .

FROM python:3.12-slim
COPY --from=build /opt/runscore /opt/runscore
ENV PATH=/opt/runscore/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 8080
CMD ["runscore", "--help"]
