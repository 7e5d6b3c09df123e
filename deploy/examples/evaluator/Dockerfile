# From the repository's root: docker build -f deploy/examples/evaluator/Dockerfile -t runscore-evaluator:0.1.0 .
FROM python:3.12-slim
COPY requirements/runtime.txt /source/constraints.txt
COPY libs /source/libs
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source/libs[evaluator]"
WORKDIR /app
# Put your own evaluator here.
COPY libs/sdk/runscore/reference_evaluator.py evaluator.py
USER 10001:10001
EXPOSE 9000
CMD ["uvicorn", "evaluator:app", "--host", "0.0.0.0", "--port", "9000"]
