{{ config(alias=this.name ~ '_then') }}
select 1 as n
